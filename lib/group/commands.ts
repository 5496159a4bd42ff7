/**
 * Every member watches one znode for requests. A command names a term or points at records that were
 * edited. It carries no action, so it is safe to repeat.
 */
import * as v from 'valibot';
import type { ZkClient } from '../zookeeper/client';
import { MAX_EDITS_BYTES } from '../zookeeper/limits';
import type { Stat, Znode } from '../zookeeper/protocol';
import { decode } from '../zookeeper/record';
import { RecordNode } from '../zookeeper/record-node';
import type { Layout } from './layout';

const CommandsRecord = v.looseObject({
  /** The last few writes, since a watch reports several as one. */
  edits: v.optional(v.array(v.looseObject({ version: v.number(), jobs: v.array(v.string()) }))),
  /** The token of the term that is asked to end. */
  handover: v.optional(v.number()),
});

const MAX_EDITS = 16;
const MAX_NAMES = 1000;

export interface Command {
  /** Undefined for any of them. */
  readonly jobs: readonly string[] | undefined;
  readonly handover?: number;
}

export function sendCommand(
  client: ZkClient,
  layout: Layout,
  { jobs, handover }: Command,
  signal: AbortSignal,
): Promise<void> {
  return new RecordNode(client, layout.commands, CommandsRecord).update(
    ({ kind, record, stat }) => {
      if (kind === 'newer') throw new Error('The group uses a newer format; upgrade this client.');
      const edits = [
        ...(record?.edits ?? []),
        { version: stat.version + 1, jobs: [...(jobs ?? [])] },
      ];
      const names = (): number => edits.reduce((sum, edit) => sum + edit.jobs.length, 0);
      const bytes = (): number => Buffer.byteLength(JSON.stringify(edits));
      // Those who miss an edit read every record again.
      while (edits.length > MAX_EDITS || names() > MAX_NAMES || bytes() > MAX_EDITS_BYTES) {
        edits.shift();
      }
      return {
        ...record,
        // 0.2.0 would take what it has left there for the only edit.
        job: undefined,
        edits: jobs && edits,
        handover: handover ?? record?.handover,
      };
    },
    signal,
  );
}

/** What has been asked since the znode was last read. */
export function commandSince(last: Stat | undefined, { data, stat }: Znode): Command {
  const { record } = decode(CommandsRecord, data);
  const handover = record?.handover;
  // A znode that was missing has been created empty since.
  const [fromVersion, czxid] = last ? [last.version, last.czxid] : [0, stat.czxid];
  const count = stat.version - fromVersion;
  const edits = record?.edits?.filter(({ version }) => version > fromVersion) ?? [];
  const isWhole = czxid === stat.czxid && edits.length === count;
  return { jobs: isWhole ? edits.flatMap(({ jobs }) => jobs) : undefined, handover };
}

/** Tells the group of edits. Those that come while a command is on its way share the next. */
export class EditAnnouncer {
  private sending: Promise<unknown> = Promise.resolve();
  private next: { jobs: Set<string>; signal: AbortSignal; sent: Promise<void> } | undefined;

  constructor(
    private readonly client: ZkClient,
    private readonly layout: Layout,
  ) {}

  announce(job: string, signal: AbortSignal): Promise<void> {
    this.next ??= { jobs: new Set(), signal, sent: this.sending.then(() => this.send()) };
    this.next.jobs.add(job);
    this.next.signal = signal;
    this.sending = this.next.sent.catch(() => {});
    return this.next.sent;
  }

  private send(): Promise<void> {
    const { jobs, signal } = this.next!;
    this.next = undefined;
    return sendCommand(this.client, this.layout, { jobs: [...jobs] }, signal);
  }
}
