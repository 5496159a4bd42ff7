/** Which member would run a job, as the members themselves work that out. No I/O. */
import type { Group } from '../group/group';
import { sessionOf } from '../group/layout';
import { handlerKeys } from '../group/names';
import { keyOf, Placement } from '../group/placement';
import type { JobStatus } from '../jobs/job.types';
import type { JobRecord, Run } from '../jobs/state/record';

export interface Ownership extends Pick<JobStatus, 'placement' | 'owner'> {
  /**
   * Whether any member can run the job. During a failover this can be true while the job has no
   * `owner`.
   */
  readonly isRunnable: boolean;
}

/**
 * Caches the placement key of each record. A key is a digest, which is costly to compute, and a
 * feed judges most records many times.
 */
const keys = new WeakMap<JobRecord, string>();

export class Owners {
  private readonly placement = new Placement();
  /** The id of each member, by its session. */
  private readonly ids: ReadonlyMap<string | undefined, string>;
  /**
   * For each handler: the ownership that all its schedules share, or else, if they are spread over
   * the members, the handler's key.
   */
  private readonly handlers = new Map<string, Ownership | string>();

  constructor({ members, master }: Group) {
    this.ids = new Map(members.map(({ session, record }) => [session, record.id]));
    const queued = members.filter((member) => member.queued);
    this.placement.update(
      new Map(queued.map(({ session, record }) => [session, record.jobs])),
      master && sessionOf(master.entry),
    );
  }

  get workerCount(): number {
    return this.placement.size || 1;
  }

  /** Whether a member that takes work has announced this key. */
  canRun(key: string): boolean {
    return this.placement.ranked(key).length > 0;
  }

  hasMemberFor({ session }: Pick<Run, 'session'>): boolean {
    return this.ids.has(session);
  }

  of(record: JobRecord): Ownership {
    const { handler, placement: declared } = record.definition;
    const shared = handler === undefined ? undefined : this.ofHandler(handler);
    if (typeof shared === 'object') return shared;
    const placement = shared || declared === 'spread' ? 'spread' : 'master';
    const key = keys.get(record) ?? keyOf(record.name, placement);
    keys.set(record, key);
    return this.ofKey(shared ?? key, placement, key);
  }

  private ofHandler(handler: string): Ownership | string {
    let ownership = this.handlers.get(handler);
    if (ownership !== undefined) return ownership;
    const [onMaster, spread] = handlerKeys(handler) as [string, string];
    ownership = this.canRun(spread) ? spread : this.ofKey(onMaster, 'master');
    this.handlers.set(handler, ownership);
    return ownership;
  }

  private ofKey(key: string, placement: Ownership['placement'], seed?: string): Ownership {
    const owner = this.ids.get(this.placement.ownerOf(key, placement, seed));
    return { placement, owner, isRunnable: owner !== undefined || this.canRun(key) };
  }
}
