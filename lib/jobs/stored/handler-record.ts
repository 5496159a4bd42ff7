/**
 * A handler's record: its options, and the times whose ticks and triggers have had to wait for one
 * of its slots. That takes one write for any number of schedules, and tells each later owner that
 * those are still owed.
 *
 * Invariant: what the record has covered, it goes on covering.
 */
import * as v from 'valibot';
import type { MemberContext } from '../../claims/member-context';
import { type NextStep, SerialLoop } from '../../support/serial-loop';
import { nodeName } from '../../zookeeper/node-name';
import { decode } from '../../zookeeper/record';
import { RecordNode } from '../../zookeeper/record-node';
import { Watched, watchNode } from '../../zookeeper/watched';
import { Spans } from '../record/records';
import { covers, joinSpans, type Span } from '../record/spans';
import type { Handler } from './handler';

const MAX_SPANS = 32;
/** What the group's budget is charged for the longest record. */
export const HANDLER_BYTES = 3200;

export const HandlerRecord = v.looseObject({
  name: v.string(),
  /** As the replica that wrote it last has them. */
  options: v.optional(
    v.looseObject({
      placement: v.string(),
      concurrency: v.number(),
      shards: v.optional(v.number()),
    }),
  ),
  waited: Spans,
});
export type HandlerRecord = v.InferOutput<typeof HandlerRecord>;

export class Backlog {
  /** What this replica has read or noted. */
  spans: readonly Span[] = [];
  /** Writes the record, if it lacks anything. */
  readonly loop: SerialLoop;
  private readonly path: string;
  private readonly stored: Watched<void>;

  constructor(
    private readonly context: MemberContext,
    private readonly handler: Handler,
  ) {
    const { records, layout, clock, onError } = context;
    this.path = `${layout.handlers}/${nodeName(handler.name)}`;
    this.loop = new SerialLoop(clock, () => this.write(), onError);
    const load = async (): Promise<void> => {
      const znode = await watchNode(records.client, this.path);
      this.add(decode(HandlerRecord, znode?.data).record?.waited ?? []);
    };
    this.stored = new Watched(records.client, this.path, load, () => {});
    context.closed.addEventListener('abort', () => this.loop.stop());
  }

  /** Call before anything is found to be too late. It costs a request only after a change. */
  refresh(): Promise<void> {
    return this.stored.read();
  }

  note(span: Span | undefined): void {
    if (!span || covers(this.spans, ...span)) return;
    this.add([span]);
    this.loop.wake();
  }

  private add(spans: readonly Span[]): void {
    this.spans = joinSpans([...this.spans, ...spans], MAX_SPANS);
  }

  private async write(): Promise<NextStep> {
    const { records, budget, closed } = this.context;
    const { name, placement, concurrency, shards } = this.handler;
    const options = { placement, concurrency, shards };
    const node = new RecordNode(records.client, this.path, HandlerRecord);
    if (!(await node.find())) await budget.spend(HANDLER_BYTES, 'work');
    await node.update(({ kind, record }) => {
      const { waited = [] } = record ?? {};
      const isCovered = this.spans.every((span) => covers(waited, ...span));
      const isSame = Object.entries(options).every(
        ([key, value]) => record?.options?.[key] === value,
      );
      if (kind === 'newer' || (isCovered && isSame)) return undefined;
      const spans = joinSpans([...waited, ...this.spans], MAX_SPANS);
      return { ...record, name, options: { ...record?.options, ...options }, waited: spans };
    }, closed);
    return undefined;
  }
}
