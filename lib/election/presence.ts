/**
 * A member's ephemeral node. The node tells the other members what this member can do, and the
 * member's claims stand for as long as the node exists.
 */
import { LEVEL, type MemberOffer, type MemberRecord } from '../group/records';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import { ANY_VERSION, type Stat } from '../zookeeper/protocol';
import { encode } from '../zookeeper/record';
import { Watched } from '../zookeeper/watched';
import type { ElectionContext } from './context';

interface Node {
  readonly session: string;
  readonly path: string;
  readonly stat: Watched<Stat | undefined>;
  /** What the node holds, once written. */
  offer?: MemberOffer;
}

export class Presence {
  readonly loop: SerialLoop;
  private node: Node | undefined;
  private offer: MemberOffer = { jobs: '' };

  constructor(
    private readonly context: ElectionContext,
    private readonly onChange: () => void,
  ) {
    this.loop = new SerialLoop(context.clock, () => this.step(), context.onError);
  }

  /** The session, once its node is there for the others to read. */
  get session(): string | undefined {
    return this.node?.offer === undefined ? undefined : this.node.session;
  }

  setSession(session: string | undefined): void {
    if (session === this.node?.session) return;
    this.node?.stat.dispose();
    this.node = undefined;
    if (session === undefined) return;
    const { client, layout } = this.context;
    const path = `${layout.members}/${session}`;
    const stat = new Watched(client, path, () => client.stat(path, true), this.loop.wake);
    this.node = { session, path, stat };
    this.loop.wake();
  }

  setOffer(offer: MemberOffer): void {
    this.offer = offer;
    this.loop.wake();
  }

  private async step(): Promise<NextStep> {
    const { client, layout, settings } = this.context;
    const { node, offer } = this;
    if (!node) return undefined;
    const isNew = node.offer === undefined || !(await node.stat.read());
    if (isNew) {
      node.offer = undefined;
      this.onChange();
      // The root comes first. If a parent is closed to this member, the error then shows before
      // anything is created in that parent.
      await client.ensure(layout.root);
      const { queue, members, jobs } = layout;
      await Promise.all([queue, members, jobs].map((path) => client.ensure(path)));
      await client.ensure(node.path, 'ephemeral');
    }
    if (node.offer === offer) return undefined;
    const record: MemberRecord = { ...settings.member, ...offer, level: LEVEL };
    await client.set(node.path, encode(record), ANY_VERSION);
    node.stat.forget();
    node.offer = offer;
    this.onChange();
    return 0;
  }
}
