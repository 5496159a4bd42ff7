import { EventEmitter } from 'node:events';
import type { Clock } from '../support/clock';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import { decodeOnce } from '../zookeeper/record';
import type { WatchCache } from '../zookeeper/watch-cache';
import { type Layout, sessionOf } from './layout';
import { Placement } from './placement';
import { type MasterRecord, MemberRecord } from './records';

/**
 * How soon a member's missing node is read again. The node may be recreated after the member's
 * queue entry, and is polled because a watch on a missing node would leak.
 */
const MISSING_RETRY_MS = 500;

export interface QueueSource {
  readonly view: { readonly queue: readonly string[]; readonly master?: MasterRecord };
  on(event: 'change', listener: () => void): unknown;
}

/**
 * Keeps a `Placement` current, and reads only the members' records that the questions so far have
 * needed. An answer that is not known yet is undefined, and a `change` event follows.
 */
export class PlacementView extends EventEmitter<{ change: [keys: string[] | 'all'] }> {
  readonly loop: SerialLoop;
  readonly placement = new Placement();
  private wanted: 'nobody' | 'master' | 'all' = 'nobody';
  private isComplete = false;

  constructor(
    private readonly source: QueueSource,
    private readonly cache: WatchCache,
    private readonly layout: Layout,
    clock: Clock,
    onError: (error: unknown) => void,
  ) {
    super();
    this.loop = new SerialLoop(clock, () => this.step(), onError);
    source.on('change', this.loop.wake);
    cache.on('change', (path) => path.startsWith(layout.members) && this.loop.wake());
  }

  ownerOf(key: string, placement: 'master' | 'spread', seed?: string): string | undefined {
    if (placement === 'master') {
      this.want('master');
      if (this.placement.masterHas(key) !== false) return this.placement.ownerOf(key, placement);
    }
    return this.ranked(key, seed)?.[0];
  }

  ranked(key: string, seed?: string): string[] | undefined {
    this.want('all');
    return this.isComplete ? this.placement.ranked(key, seed) : undefined;
  }

  /** Starts to follow the master's record, or all members' records, ahead of the first question. */
  want(wanted: 'master' | 'all'): void {
    if (this.wanted === wanted || this.wanted === 'all') return;
    this.wanted = wanted;
    this.loop.wake();
  }

  private async step(): Promise<NextStep> {
    const { wanted, cache, layout } = this;
    if (wanted === 'nobody') return undefined;
    const { view } = this.source;
    const master = view.master && sessionOf(view.master.entry);
    const sessions = view.queue
      .map(sessionOf)
      .filter((each) => wanted === 'all' || each === master);
    const records = await Promise.all(
      sessions.map(async (session) =>
        decodeOnce(MemberRecord, await cache.get(`${layout.members}/${session}`)),
      ),
    );
    const members = sessions.flatMap((session, index) =>
      records[index] ? [[session, records[index].jobs] as const] : [],
    );
    const changed = this.placement.update(new Map(members), master);
    const isComplete = wanted === 'all';
    const isSame = isComplete === this.isComplete;
    this.isComplete = isComplete;
    if (changed.length > 0 || !isSame) this.emit('change', isSame ? changed : 'all');
    return members.length < sessions.length ? MISSING_RETRY_MS : undefined;
  }
}
