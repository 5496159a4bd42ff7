/**
 * The queue says who tries the lease next, and who is there to take jobs. Safety never depends on
 * the queue, so any member may remove the entry of a member that seems gone. If that member is
 * alive, it joins the queue again.
 */
import { queueEntryPrefix, inOrderOfArrival, sessionOf } from '../group/layout';
import { sleep } from '../support/clock';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import { ANY_VERSION, ignoring } from '../zookeeper/protocol';
import { watchChildren, Watched } from '../zookeeper/watched';
import type { ElectionContext } from './context';

const PROBE = '?';

export interface QueueOwner {
  /** This member's session, once the others can read its record. */
  session(): string | undefined;
  /** False until the lease of an earlier turn is released, which is the more urgent write. */
  isCleared(): boolean;
  changed(): void;
}

export class Queue {
  readonly loop: SerialLoop;
  entries: readonly string[] = [];
  private readonly children: Watched<string[]>;
  private own: { readonly name: string; readonly data: Watched<string | undefined> } | undefined;
  /** The entries being probed. The value is true if another probe was asked for meanwhile. */
  private readonly probing = new Map<string, boolean>();

  constructor(
    private readonly context: ElectionContext,
    private readonly owner: QueueOwner,
  ) {
    const { client, layout, clock, onError } = context;
    this.loop = new SerialLoop(clock, () => this.step(), onError);
    const list = async (): Promise<string[]> =>
      inOrderOfArrival(await watchChildren(client, layout.queue));
    this.children = new Watched(client, layout.queue, list, this.loop.wake);
  }

  /** This member's entry for the current turn. */
  get ownEntry(): string | undefined {
    const { prefix } = this;
    return prefix === undefined ? undefined : this.entries.find((name) => name.startsWith(prefix));
  }

  /** How many entries are ahead of this member, not counting the last holder of the lease. */
  rank(holderEntry: string | undefined): number {
    const own = this.ownEntry ?? '';
    return this.entries.filter((entry) => entry !== holderEntry || entry === own).indexOf(own);
  }

  /** Removes a member that does not answer within half a lease, long before its session expires. */
  async probe(session: string): Promise<void> {
    const { client, clock, settings } = this.context;
    const entry = this.entries.find((name) => sessionOf(name) === session);
    if (entry === undefined) return;
    const isUnderWay = this.probing.has(entry);
    this.probing.set(entry, true);
    if (isUnderWay) return;
    try {
      while (this.probing.get(entry)) {
        const { version } = await client.set(this.pathOf(entry), PROBE, ANY_VERSION);
        this.probing.set(entry, false);
        await sleep(clock, settings.leaseMs / 2);
        // A live member answers by writing to its entry, which makes this versioned delete fail.
        await client.delete(this.pathOf(entry), version).catch(ignoring('bad-version'));
      }
    } finally {
      this.probing.delete(entry);
    }
  }

  private get prefix(): string | undefined {
    const { intent, app } = this.context;
    const session = this.owner.session();
    if (session === undefined || !intent.compete || app !== 'responsive') return undefined;
    return queueEntryPrefix(session, intent.turn);
  }

  private async step(): Promise<NextStep> {
    const { client } = this.context;
    this.entries = await this.children.read();
    this.owner.changed();
    if (!this.owner.isCleared()) return undefined;

    const { ownEntry, prefix } = this;
    const session = this.owner.session();
    const stray = this.entries.find((name) => sessionOf(name) === session && name !== ownEntry);
    if (stray !== undefined) {
      await client.remove(this.pathOf(stray));
    } else if (ownEntry === undefined && prefix !== undefined) {
      await client.ensure(this.pathOf(prefix), 'ephemeral-sequential');
    } else {
      if (ownEntry !== undefined) await this.answerProbe(ownEntry);
      return undefined;
    }
    await client.sync(this.context.layout.queue);
    this.children.forget();
    return 0;
  }

  private async answerProbe(name: string): Promise<void> {
    const { client } = this.context;
    const path = this.pathOf(name);
    if (this.own?.name !== name) {
      this.own?.data.dispose();
      const load = async (): Promise<string | undefined> => (await client.get(path, true))?.data;
      this.own = { name, data: new Watched(client, path, load, this.loop.wake) };
    }
    if ((await this.own.data.read()) !== PROBE) return;
    await client.set(path, '', ANY_VERSION).catch(ignoring('no-node'));
  }

  private pathOf(entry: string): string {
    return `${this.context.layout.queue}/${entry}`;
  }
}
