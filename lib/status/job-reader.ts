/**
 * The one way from a group's znodes to the verdicts on its jobs. It reads any number of records in
 * bounded memory, and hands each verdict to the visitors that want it.
 */
import type { GroupAccess } from '../group/access';
import { announcedKeys, type Group, type GroupReader, readGroup } from '../group/group';
import { conflictText, isLive, kindOf } from '../group/names';
import { usesAllReplicas } from '../jobs/job';
import { longestWaitMs } from '../jobs/run/rate-limit';
import { activeHandlerOf } from '../jobs/state/expiry';
import { type JobRecord, openShardsOf } from '../jobs/state/record';
import { JOB_CODEC, skim, type Skimmed } from '../jobs/store/codec';
import { HandlerRecord } from '../jobs/store/handler-record';
import { mapInSlices, sleep } from '../support/clock';
import { TaskRecord } from '../tasks/task';
import { readShardOf } from '../work/footprint';
import { pathIn, segmentFilter } from '../zookeeper/node-name';
import type { Znode } from '../zookeeper/protocol';
import { readInSlices } from '../zookeeper/read-records';
import { decodeOnce } from '../zookeeper/record';
import { Owners } from './owners';
import { type FoundJob, type HandlerFacts, judge, NO_HANDLER, type Verdict } from './verdict';

const NAMES_IN_A_TURN = 5000;

export interface Scope {
  readonly handler?: string;
  readonly prefix?: string;
  readonly isStoredOnly?: boolean;
  /** Whether to include the records that removed schedules have left behind. */
  readonly withRemoved?: boolean;
}

/** Is handed the verdict on each job in its scope, and keeps only what it needs. */
export interface JobVisitor {
  readonly scope: Scope;
  /**
   * False for a job that the visitor would not keep. The reader need not validate a record that no
   * visitor wants.
   */
  wants?(name: string): boolean;
  visit(job: Verdict): void;
}

/** The names of the znodes in each folder. */
export type Segments = Record<'jobs' | 'schedules' | 'tasks', readonly string[]>;

export interface ReadOptions {
  /**
   * Serves the members, declared jobs and tasks. A scan reads the stored schedules directly, since
   * there are too many to watch.
   */
  readonly cache?: GroupReader;
  /**
   * The first record of each job that this replica declares, by segment. It is used while ZooKeeper
   * has no record for the job.
   */
  readonly firstRecords?: ReadonlyMap<string, () => JobRecord | undefined>;
}

export async function listSegments(
  { client, layout }: GroupAccess,
  reader: GroupReader = client,
): Promise<Segments> {
  const [, jobs = [], schedules = [], tasks = []] = await Promise.all([
    client.sync(layout.root),
    reader.children(layout.jobs),
    client.children(layout.schedules),
    reader.children(layout.tasks),
  ]);
  return { jobs, schedules, tasks };
}

/**
 * Makes one pass over the records. All its verdicts are judged at the same `nowMs`, and against the
 * same set of members.
 */
export class JobReader {
  /** The segments of the stored schedules that have the name of a declared job or a task. */
  readonly namesakes: string[] = [];
  /**
   * The names of the tasks that are not to be shown, because a job or a schedule has taken the
   * name.
   */
  readonly hiddenTasks = new Set<string>();
  /**
   * The paths of the records that are garbage, are in a newer format, or have times that this host
   * cannot read.
   */
  readonly unreadable = new Set<string>();
  /** How many records `scan` has read, apart from those that share a name. */
  recordCount = 0;
  readonly nowMs: number;
  readonly groupAndOwners: Promise<{ readonly group: Group; readonly owners: Owners }>;
  private readonly handlers = new Map<string | undefined, HandlerFacts>([[undefined, NO_HANDLER]]);
  private keys: Set<string> | undefined;

  constructor(
    private readonly access: GroupAccess,
    private readonly visitors: readonly JobVisitor[],
    private readonly options: ReadOptions = {},
  ) {
    this.nowMs = access.clock.wallMs();
    // `readGroup` begins with a sync. Requests are served in order, so the records are read after
    // that sync.
    const reading = readGroup(options.cache ?? access.client, access.layout);
    this.groupAndOwners = reading.then((group) => ({ group, owners: new Owners(group) }));
    // This prevents an unhandled rejection: the promise is never awaited if another request fails
    // first.
    this.groupAndOwners.catch(() => {});
  }

  /** Reads the znodes in `given`, or else lists and reads all of them. */
  async scan(given?: Segments): Promise<this> {
    const { access, visitors } = this;
    const { bulkClient, layout, clock } = access;
    const { cache, firstRecords } = this.options;
    const segments = given ?? (await listSegments(access, cache));
    const filters = visitors.map(({ scope }) => segmentFilter(scope.prefix ?? ''));
    const mayBeWanted = (segment: string): boolean => filters.some((fits) => fits(segment));
    const declared = new Set([...segments.jobs, ...(firstRecords?.keys() ?? [])]);
    const tasks = new Set(segments.tasks);
    const schedules: string[] = [];
    const classify = (segment: string): void => {
      if (declared.has(segment) || tasks.has(segment)) this.namesakes.push(segment);
      else if (mayBeWanted(segment)) schedules.push(segment);
    };
    await mapInSlices(clock, segments.schedules, classify, NAMES_IN_A_TURN);
    const shared = new Set([...this.namesakes, ...[...tasks].filter((each) => declared.has(each))]);
    const wantsDeclared = visitors.some(({ scope }) => hasDeclared(scope));
    const jobs = [...declared].filter(
      (each) => wantsDeclared && !shared.has(each) && mayBeWanted(each),
    );
    this.recordCount = jobs.length + schedules.length;

    const reader = cache ?? bulkClient;
    await readInSlices(reader, layout.jobs, jobs, async (names, znodes) => {
      await this.offer(znodes.map((znode, index) => this.declaredIn(names[index]!, znode)));
      // A cache answers at once, so without this sleep the scan would block the app's event loop.
      if (cache) await sleep(clock, 0);
    });
    await readInSlices(bulkClient, layout.schedules, schedules, (names, znodes) =>
      this.offer(znodes.map((znode, index) => this.storedIn(names[index]!, znode))),
    );
    return this.readNamed([...shared].filter(mayBeWanted), reader);
  }

  /**
   * Reads the stored schedule, the declared job and the task under each of these segments. Each
   * segment takes three requests, however large the group is.
   */
  async readNamed(segments: string[], reader: GroupReader = this.access.client): Promise<this> {
    const found = await Promise.all(segments.map((each) => this.readNamesakes(each, reader)));
    await this.offer(found);
    return this;
  }

  private declaredIn(segment: string, znode: Znode | undefined): FoundJob | undefined {
    const record = decodeOnce(JOB_CODEC, znode) ?? this.options.firstRecords?.get(segment)?.();
    return this.found(this.access.layout.jobs, segment, znode, record);
  }

  /**
   * The record is only skimmed at first, and is validated in full only if some visitor wants it.
   */
  private storedIn(segment: string, znode: Znode | undefined): FoundJob | undefined {
    const job = skim(znode?.data);
    if (job && !this.visitors.some((visitor) => wants(visitor, job))) return undefined;
    return this.found(this.access.layout.schedules, segment, znode, job?.read());
  }

  private found(
    folder: string,
    segment: string,
    znode?: Znode,
    record?: JobRecord,
  ): FoundJob | undefined {
    if (znode?.data && !record?.isRemoved && !record?.definition.schedule) {
      this.unreadable.add(`${folder}/${segment}`);
    }
    return record && { record, writtenAtMs: znode?.stat.mtimeMs ?? this.nowMs };
  }

  /**
   * A stored schedule, a declared job and a task may have the same name. This reads all three, and
   * gives the job that is to be shown, if any.
   */
  private async readNamesakes(segment: string, reader: GroupReader): Promise<FoundJob | undefined> {
    const { schedules, jobs, tasks } = this.access.layout;
    const [storedZnode, declaredZnode, taskZnode] = await Promise.all(
      [schedules, jobs, tasks].map((folder) => reader.get(`${folder}/${segment}`)),
    );
    const { group } = await this.groupAndOwners;
    const schedule = this.found(
      schedules,
      segment,
      storedZnode,
      decodeOnce(JOB_CODEC, storedZnode),
    );
    const stored = schedule?.record.isRemoved ? undefined : schedule;
    const declared = this.declaredIn(segment, declaredZnode);
    const name = (stored ?? declared)?.record.name;
    if (name === undefined) return undefined;

    const task = decodeOnce(TaskRecord, taskZnode) !== undefined;
    if (!task && !(stored && declared)) return stored ?? declared;

    const keys = (this.keys ??= announcedKeys(group));
    const handler = activeHandlerOf(stored?.record);
    const kind = kindOf(name, { stored: !!stored, declared: !!declared, task, handler }, keys);
    const inCode = (['declared', 'task'] as const).filter((each) =>
      isLive(each, name, handler, keys),
    );
    // During a deploy that turns a task into a job, both are shown, since each runs on the replicas
    // that have it.
    const shown = handler === undefined ? [kind, ...inCode] : [kind];
    const conflict = handler === undefined ? undefined : inCode[0] && conflictText(inCode[0]);
    if (!shown.includes('task')) this.hiddenTasks.add(name);
    if (stored && shown.includes('stored')) return { ...stored, conflict };
    return shown.includes('declared') ? declared : undefined;
  }

  private async offer(read: readonly (FoundJob | undefined)[]): Promise<void> {
    const jobs = read.filter((found) => found !== undefined);
    const { owners } = await this.groupAndOwners;
    const names = new Set(jobs.map(({ record }) => record.definition.handler));
    const unread = [...names].filter((name) => !this.handlers.has(name));
    await Promise.all(unread.map((name) => this.readHandler(name!, owners)));
    for (const found of jobs) {
      const { name, isRemoved, definition, run } = found.record;
      const { handler } = definition;
      const hasShards = handler !== undefined && run?.split !== undefined;
      const whole = hasShards ? await this.withShards(found) : found;
      const job = judge(whole, this.handlers.get(handler)!, owners, this.nowMs);
      for (const visitor of this.visitors) {
        if (wants(visitor, { name, handler, isRemoved })) visitor.visit(job);
      }
    }
  }

  private async withShards(found: FoundJob): Promise<FoundJob> {
    const { name, run } = found.record;
    const path = pathIn(this.access.layout.schedules, name);
    const shards = openShardsOf(run!).map((index) => readShardOf(this.access, path, index));
    return { ...found, shards: await Promise.all(shards) };
  }

  private async readHandler(name: string, { workerCount }: Owners): Promise<void> {
    const { client, layout } = this.access;
    const znode = await client.get(pathIn(layout.handlers, name));
    const { pausedAt, options } = decodeOnce(HandlerRecord, znode) ?? {};
    const sharers = options && usesAllReplicas(options) ? workerCount : undefined;
    this.handlers.set(name, {
      isPaused: pausedAt !== undefined,
      changedAtMs: znode?.stat.mtimeMs ?? -Infinity,
      rateWaitMs: options?.rateLimit ? longestWaitMs(options.rateLimit, sharers) : 0,
      isSharded: options?.shards !== undefined,
    });
  }
}

function wants(visitor: JobVisitor, { name, handler, isRemoved }: Omit<Skimmed, 'read'>): boolean {
  const { scope } = visitor;
  if (isRemoved && !scope.withRemoved) return false;
  const hasHandler =
    handler === undefined ? hasDeclared(scope) : handler === (scope.handler ?? handler);
  return hasHandler && name.startsWith(scope.prefix ?? '') && (visitor.wants?.(name) ?? true);
}

function hasDeclared({ handler, isStoredOnly }: Scope): boolean {
  return handler === undefined && !isStoredOnly;
}
