/**
 * A handler's record: its options, and the times whose ticks and triggers have had to wait for one
 * of its slots. That takes one write for any number of schedules, and tells each later owner that
 * those are still owed.
 *
 * Invariant: what the record has covered, it goes on covering.
 */
import * as v from 'valibot';
import type { GroupAccess } from '../../group/access';
import { type NextStep, SerialLoop } from '../../support/serial-loop';
import { nodeName } from '../../zookeeper/node-name';
import { decode } from '../../zookeeper/record';
import { RecordNode } from '../../zookeeper/record-node';
import { Watched, watchNode } from '../../zookeeper/watched';
import type { JobContext } from '../context';
import { Spans } from '../record/records';
import { covers, joinSpans, type Span } from '../record/spans';
import type { Handler } from './handler';

const MAX_SPANS = 32;
/** How far `line` may lag. */
export const LINE_GRAIN_MS = 1000;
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
  line: v.optional(
    v.looseObject({
      /** When the newest that has waited for a slot fell due. */
      until: v.number(),
      /** When the line last moved, plus the longest of its runs. */
      movesBy: v.number(),
    }),
  ),
});
export type HandlerRecord = v.InferOutput<typeof HandlerRecord>;

export class Backlog {
  /** What this replica has read or noted. */
  spans: readonly Span[] = [];
  /** Writes the record, if it lacks anything. */
  readonly loop: SerialLoop;
  private readonly path: string;
  private readonly stored: Watched<void>;
  private readonly line = { until: 0, movesBy: 0 };
  private written = { ...this.line };
  private longestMs = 0;

  constructor(
    private readonly context: JobContext,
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

  /** Something that fell due then has to wait for a slot. */
  noteWaiter(dueMs: number): void {
    this.line.until = Math.max(this.line.until, dueMs);
    if (this.line.until - this.written.until >= LINE_GRAIN_MS) this.loop.wake();
  }

  /** A run starts, whose last took so long, or it has ended. Outside a backlog that costs no write. */
  noteRun(tick: number, durationMs = 0): void {
    const { line, context } = this;
    const nowMs = context.time.nowMs();
    const isInBacklog = tick <= line.until;
    this.longestMs = Math.max(
      durationMs,
      isInBacklog || nowMs <= line.movesBy ? this.longestMs : 0,
    );
    line.movesBy = nowMs + this.longestMs;
    if (isInBacklog && line.movesBy - this.written.movesBy >= LINE_GRAIN_MS) this.loop.wake();
  }

  private add(spans: readonly Span[]): void {
    this.spans = joinSpans([...this.spans, ...spans], MAX_SPANS);
  }

  private async write(): Promise<NextStep> {
    const { name, placement, concurrency, shards } = this.handler;
    this.written = { ...this.line };
    const line = this.line.until > 0 ? this.written : undefined;
    const options = { placement, concurrency, shards };
    await storeHandler(
      this.context,
      { name, options, waited: [...this.spans], line },
      this.context.closed,
    );
    return undefined;
  }
}

/** Adds to the handler's record whatever that lacks. */
export async function storeHandler(
  { client, layout, budget }: Pick<GroupAccess, 'client' | 'layout' | 'budget'>,
  { name, options, waited, line }: HandlerRecord,
  signal: AbortSignal,
): Promise<void> {
  const node = new RecordNode(client, `${layout.handlers}/${nodeName(name)}`, HandlerRecord);
  if (!(await node.find())) await budget.spend(HANDLER_BYTES, 'work');
  await node.update(({ kind, record }) => {
    const next = {
      ...record,
      name,
      options: options ? { ...record?.options, ...options } : record?.options,
      waited: joinSpans([...(record?.waited ?? []), ...waited], MAX_SPANS),
      line: line
        ? {
            until: Math.max(line.until, record?.line?.until ?? 0),
            movesBy: Math.max(line.movesBy, record?.line?.movesBy ?? 0),
          }
        : record?.line,
    };
    return kind === 'newer' || JSON.stringify(next) === JSON.stringify(record) ? undefined : next;
  }, signal);
}
