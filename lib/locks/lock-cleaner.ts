import { EventEmitter } from 'node:events';
import type { MemberContext } from '../claims/member-context';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import { MAX_STRAY_BYTES } from '../zookeeper/limits';
import { ANY_VERSION, ignoring } from '../zookeeper/protocol';
import { entryBytes } from './lock-entry';

const RETRY_MS = 250;
/** A write whose reply was lost may still land for as long as its old connection could last. */
const DOUBT_MS = 40_000;
const SWEPT_AT_ONCE = 48;
const SWEEP_MS = 60_000;

interface Doubt {
  /** Until when a stray entry may turn up. */
  readonly untilMs: number;
  /** Of the entries that may have been left since the line was last looked at. */
  bytes: number;
}

/** Removes this replica's entries, and the znodes of locks that are free. */
export class LockCleaner extends EventEmitter<{ change: [] }> {
  readonly loop: SerialLoop;
  /** The prefixes of the entries that callers here still want. */
  readonly wanted = new Set<string>();
  /** The locks in which this replica may have a stray entry. */
  private readonly doubted = new Map<string, Doubt>();
  private strayBytes = 0;
  private sweepAtMs = 0;
  private isInUse = false;

  constructor(private readonly context: MemberContext) {
    super();
    this.setMaxListeners(0);
    this.loop = new SerialLoop(context.clock, () => this.step(), context.onError);
    context.leadership.on('change', this.loop.wake);
  }

  /** While false, no entry may be made. A `change` follows. */
  get hasRoom(): boolean {
    return this.strayBytes <= MAX_STRAY_BYTES;
  }

  /** A group may have no master, and then those that take locks sweep. */
  noteUse(): void {
    if (!this.isInUse) this.loop.wake();
    this.isInUse = true;
  }

  /** Never rejects: what cannot be deleted now is deleted later. */
  async remove(parent: string, entry: string, isLast: boolean): Promise<void> {
    await Promise.all([this.delete(`${parent}/${entry}`), isLast && this.delete(parent)]).catch(
      () => this.doubt(parent),
    );
  }

  /** One more entry that nobody wants may be in this lock. */
  doubt(parent: string): void {
    const bytes = entryBytes(parent);
    this.strayBytes += bytes;
    this.doubted.set(parent, {
      untilMs: this.context.clock.monoMs() + DOUBT_MS,
      bytes: bytes + (this.doubted.get(parent)?.bytes ?? 0),
    });
    this.loop.wake();
  }

  private delete(path: string): Promise<void> {
    return this.context.link.client
      .delete(path, ANY_VERSION)
      .catch(ignoring('no-node', 'not-empty'));
  }

  private async step(): Promise<NextStep> {
    const { clock, leadership } = this.context;
    for (const parent of this.doubted.keys()) await this.removeStrays(parent);
    const isSweeper = leadership.isLeader || (this.isInUse && !leadership.leader);
    if (clock.monoMs() >= this.sweepAtMs && isSweeper) await this.sweep();
    if (this.doubted.size > 0) return RETRY_MS;
    if (isSweeper) return Math.max(this.sweepAtMs - clock.monoMs(), 1);
    return this.isInUse ? SWEEP_MS : undefined;
  }

  private async removeStrays(parent: string): Promise<void> {
    const { link, clock } = this.context;
    const doubt = this.doubted.get(parent)!;
    const [, entries] = await Promise.all([link.client.sync(parent), link.client.children(parent)]);
    const strays = (entries ?? []).filter(
      (entry) => entry.startsWith(`${link.sessionId}-`) && !this.wanted.has(entry.split('_')[0]!),
    );
    await Promise.all(strays.map((entry) => this.delete(`${parent}/${entry}`)));
    if (entries?.length === strays.length) await this.delete(parent);
    if (this.doubted.get(parent) !== doubt) return;
    const hadRoom = this.hasRoom;
    this.strayBytes -= doubt.bytes;
    doubt.bytes = 0;
    if (clock.monoMs() > doubt.untilMs) this.doubted.delete(parent);
    if (this.hasRoom !== hadRoom) this.emit('change');
  }

  /** The last in a line leaves the lock's znode if it dies, or takes others to be there. */
  private async sweep(): Promise<void> {
    const { link, clock, layout } = this.context;
    const names = (await link.client.children(layout.locks)) ?? [];
    this.sweepAtMs = clock.monoMs() + SWEEP_MS;
    const deleteIfFree = async (name: string): Promise<void> => {
      const path = `${layout.locks}/${name}`;
      if ((await link.client.stat(path))?.childCount === 0) await this.delete(path);
    };
    // A few at a time, so that the callers' requests do not wait behind them.
    while (names.length > 0) await Promise.all(names.splice(-SWEPT_AT_ONCE).map(deleteIfFree));
  }
}
