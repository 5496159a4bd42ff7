/**
 * Tells every member who the master is, with one write in each term. The announcement only informs:
 * the lease alone gives the right to lead.
 */
import { MasterRecord } from '../group/records';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import { ignoring, type Znode } from '../zookeeper/protocol';
import { complaintAbout, decode, encode } from '../zookeeper/record';
import { Watched, watchNode } from '../zookeeper/watched';
import type { ElectionContext } from './context';

export class Announcement {
  readonly loop: SerialLoop;
  record: MasterRecord | undefined;
  private readonly node: Watched<Znode | undefined>;
  private seen: Znode | undefined;

  constructor(
    private readonly context: ElectionContext,
    /** This member's term, while it has one. */
    private readonly own: () => { token: number; entry: string } | undefined,
    private readonly onChange: () => void,
  ) {
    const { client, layout, clock, onError } = context;
    this.loop = new SerialLoop(clock, () => this.step(), onError);
    const load = (): Promise<Znode | undefined> => watchNode(client, layout.master);
    this.node = new Watched(client, layout.master, load, this.loop.wake);
  }

  private async step(): Promise<NextStep> {
    const { client, layout, settings } = this.context;
    const znode = await this.node.read();
    const content = decode(MasterRecord, znode?.data);
    if (znode !== this.seen) {
      const complaint = complaintAbout(layout.master, content);
      if (complaint && znode?.data !== this.seen?.data) this.context.warn(complaint);
      this.seen = znode;
      this.record = content.record;
      this.onChange();
    }

    const own = this.own();
    const { record } = content;
    if (!own || content.kind === 'newer') return undefined;
    if (record?.token === own.token && record.entry === own.entry) return undefined;
    if (znode) {
      const data = encode({ ...record, ...settings.member, ...own, leaseMs: settings.leaseMs });
      await client
        .set(layout.master, data, znode.stat.version)
        .catch(ignoring('bad-version', 'no-node'));
    } else {
      await client.ensure(layout.master);
    }
    // The watch reports the write, whoever made it.
    return undefined;
  }
}
