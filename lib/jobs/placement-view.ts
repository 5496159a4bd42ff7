import { type Layout, sessionOf } from '../election/layout';
import { MemberRecord } from '../election/records';
import type { KeeperLink } from '../keeper/link';
import type { Clock } from '../support/clock';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import { decode } from '../zookeeper/record';
import { Watched } from '../zookeeper/watched';
import { parseKeys, Placement } from './placement';

type Keys = ReadonlySet<string> | undefined;

/** A member's node may be recreated after its entry, and a watch on a missing one would leak. */
const MISSING_RETRY_MS = 500;

export interface PlacementUser {
  /** Whose records matter, given the master's keys if they are known. */
  needs(masterKeys: Keys): 'nobody' | 'master' | 'all';
  changed(): void;
  onError(error: unknown): void;
}

/** Keeps a `Placement` current, reading no more members than the jobs here call for. */
export class PlacementView {
  readonly loop: SerialLoop;
  placement = new Placement(new Map(), undefined);
  /** Whether `placement` covers every queued member. */
  isComplete = false;
  private readonly records = new Map<string, Watched<Keys>>();

  constructor(
    private readonly link: KeeperLink,
    private readonly layout: Layout,
    clock: Clock,
    private readonly user: PlacementUser,
  ) {
    this.loop = new SerialLoop(
      clock,
      () => this.step(),
      (error) => user.onError(error),
    );
  }

  private async step(): Promise<NextStep> {
    const { view } = this.link;
    const master = view.master && sessionOf(view.master.entry);
    const queued = view.queue.map(sessionOf);
    for (const [session, record] of this.records) {
      if (queued.includes(session)) continue;
      record.dispose();
      this.records.delete(session);
    }
    if (this.user.needs(undefined) === 'nobody') return undefined;

    const masterKeys = master === undefined ? undefined : await this.keysOf(master);
    const isComplete = this.user.needs(masterKeys) === 'all';
    const sessions = isComplete ? queued : queued.filter((session) => session === master);
    const keys = await Promise.all(sessions.map((session) => this.keysOf(session)));
    const members = sessions.flatMap((session, i) =>
      keys[i] ? [[session, keys[i]] as const] : [],
    );
    this.placement = new Placement(new Map(members), master);
    this.isComplete = isComplete;
    this.user.changed();
    return keys.includes(undefined) ? MISSING_RETRY_MS : undefined;
  }

  private keysOf(session: string): Promise<Keys> {
    const { client } = this.link;
    const path = `${this.layout.members}/${session}`;
    const load = async (): Promise<Keys> => {
      const { record } = decode(MemberRecord, (await client.get(path, true))?.data);
      return record && parseKeys(record.jobs);
    };
    const record = this.records.get(session) ?? new Watched(client, path, load, this.loop.wake);
    this.records.set(session, record);
    return record.read().then((keys) => {
      // A missing node sets no watch.
      if (!keys) record.forget();
      return keys;
    });
  }
}
