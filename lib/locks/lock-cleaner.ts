import type { MemberContext } from '../claims/member-context';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import { ANY_VERSION, ignoring } from '../zookeeper/protocol';

const RETRY_MS = 250;
/** A write whose reply was lost may still land for as long as its old connection could last. */
const DOUBT_MS = 40_000;
const SWEEP_MS = 60_000;

/** Removes this replica's entries, and the znodes of locks that are free. */
export class LockCleaner {
  readonly loop: SerialLoop;
  /** The prefixes of the entries that callers here still want. */
  readonly wanted = new Set<string>();
  /** The locks in which this replica may have a stray entry, and until when one may turn up. */
  private readonly doubted = new Map<string, number>();
  private sweepAtMs: number;

  constructor(private readonly context: MemberContext) {
    this.sweepAtMs = context.clock.monoMs() + SWEEP_MS;
    this.loop = new SerialLoop(context.clock, () => this.step(), context.onError);
    context.leadership.on('change', this.loop.wake);
  }

  /** Never rejects: what cannot be deleted now is deleted later. */
  async remove(parent: string, entry: string, isLast = true): Promise<void> {
    await Promise.all([this.delete(`${parent}/${entry}`), isLast && this.delete(parent)]).catch(
      () => this.doubt(parent),
    );
  }

  doubt(parent: string): void {
    this.doubted.set(parent, this.context.clock.monoMs() + DOUBT_MS);
    this.loop.wake();
  }

  private delete(path: string): Promise<void> {
    return this.context.link.client
      .delete(path, ANY_VERSION)
      .catch(ignoring('no-node', 'not-empty'));
  }

  private async step(): Promise<NextStep> {
    const { link, clock, layout, leadership } = this.context;
    const { client, backgroundClient } = link;
    for (const [parent, untilMs] of this.doubted) {
      await client.sync(parent);
      const entries = await client.children(parent);
      if (entries?.length === 0) await this.delete(parent);
      const strays = (entries ?? []).filter(
        (entry) => entry.startsWith(`${link.sessionId}-`) && !this.wanted.has(entry.split('_')[0]!),
      );
      await Promise.all(strays.map((entry) => this.remove(parent, entry)));
      if (clock.monoMs() > untilMs && this.doubted.get(parent) === untilMs) {
        this.doubted.delete(parent);
      }
    }
    // The last in a line leaves the lock's znode if it dies, or takes others to be there.
    if (leadership.isLeader && clock.monoMs() >= this.sweepAtMs) {
      this.sweepAtMs = clock.monoMs() + SWEEP_MS;
      for (const name of (await backgroundClient.children(layout.locks)) ?? []) {
        const path = `${layout.locks}/${name}`;
        if ((await backgroundClient.stat(path))?.childCount === 0) await this.delete(path);
      }
    }
    if (this.doubted.size > 0) return RETRY_MS;
    return leadership.isLeader ? Math.max(this.sweepAtMs - clock.monoMs(), 1) : undefined;
  }
}
