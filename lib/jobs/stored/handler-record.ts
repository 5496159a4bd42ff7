/**
 * A handler's record: its options, its pause, and the times whose ticks and triggers have had to wait
 * for a slot or for the end of a pause. That takes one write for any number of schedules, and tells each later owner that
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
import { ON_TIME_MS } from '../job';
import { Spans } from '../record/records';
import { covers, joinSpans, type Span } from '../record/spans';
import { type Handler, latenessOf } from './handler';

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
  /** Set while it is paused. On the server's clock. */
  pausedAt: v.optional(v.number()),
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
  private isCurrent = false;
  /** On this replica's clock, when it first saw the pause. */
  private pausedSinceMs: number | undefined;
  private readonly line = { until: 0, movesBy: 0 };
  private written = { ...this.line };
  private longestMs = 0;

  constructor(
    private readonly context: JobContext,
    private readonly handler: Handler,
    /** Is called when it learns of a pause, or of its end. */
    private readonly onSwitch: () => void,
  ) {
    const { client, layout, clock, onError, closed } = context;
    this.path = `${layout.handlers}/${nodeName(handler.name)}`;
    this.loop = new SerialLoop(clock, () => this.write(), onError);
    // Those who have work read again by themselves. During a pause there are none.
    const hear = async (): Promise<NextStep> => {
      if (this.isPaused) await this.refresh();
      return undefined;
    };
    const awaitingResume = new SerialLoop(clock, hear, onError);
    let changes = 0;
    const load = async (): Promise<void> => {
      const before = changes;
      const znode = await watchNode(client, this.path);
      this.isCurrent = changes === before;
      this.follow(decode(HandlerRecord, znode?.data).record);
      awaitingResume.wake();
    };
    this.stored = new Watched(client, this.path, load, () => {
      changes++;
      this.isCurrent = false;
      awaitingResume.wake();
    });
    closed.addEventListener('abort', () => {
      this.loop.stop();
      awaitingResume.stop();
    });
  }

  /** As of the last `refresh`. */
  get isPaused(): boolean {
    return this.pausedSinceMs !== undefined;
  }

  /** Call before anything is started, or found to be too late. Undefined unless the record has changed. */
  refresh(): Promise<void> | undefined {
    return this.isCurrent ? undefined : this.stored.read();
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

  private follow(record: HandlerRecord | undefined): void {
    const { pausedSinceMs } = this;
    this.add(record?.waited ?? []);
    if (this.isPaused === (record?.pausedAt !== undefined)) return;
    const nowMs = this.context.time.nowMs();
    this.pausedSinceMs = this.isPaused ? undefined : nowMs;
    // Whoever resumes it knows neither this clock, nor how late the handler's ticks may be.
    this.note([(pausedSinceMs ?? nowMs) - latenessOf(this.handler, 'recurring'), nowMs]);
    this.onSwitch();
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

type HandlerAccess = Pick<GroupAccess, 'client' | 'layout' | 'budget'>;

/** Adds to the handler's record whatever that lacks. */
export async function storeHandler(
  access: HandlerAccess,
  given: HandlerRecord,
  signal: AbortSignal,
): Promise<void> {
  await editHandler(access, given.name, (record) => joined(record, given), signal);
}

/** False if it was so already. At a resume the pause becomes a wait, in a line that moves from then on. */
export function switchHandler(
  access: HandlerAccess,
  name: string,
  { isPaused, serverMs }: { isPaused: boolean; serverMs: number },
  signal: AbortSignal,
): Promise<boolean> {
  const change = (record: HandlerRecord): HandlerRecord => {
    const { pausedAt } = record;
    if (isPaused) return { ...record, pausedAt: pausedAt ?? serverMs };
    if (pausedAt === undefined) return record;
    const waited: Span[] = [[Math.min(pausedAt, serverMs) - ON_TIME_MS, serverMs]];
    const line = { until: serverMs, movesBy: serverMs };
    return { ...joined(record, { name, waited, line }), pausedAt: undefined };
  };
  return editHandler(access, name, change, signal);
}

function joined(record: HandlerRecord, { options, waited, line }: HandlerRecord): HandlerRecord {
  return {
    ...record,
    options: options ? { ...record.options, ...options } : record.options,
    waited: joinSpans([...record.waited, ...waited], MAX_SPANS),
    line: line
      ? {
          until: Math.max(line.until, record.line?.until ?? 0),
          movesBy: Math.max(line.movesBy, record.line?.movesBy ?? 0),
        }
      : record.line,
  };
}

async function editHandler(
  { client, layout, budget }: HandlerAccess,
  name: string,
  change: (record: HandlerRecord) => HandlerRecord,
  signal: AbortSignal,
): Promise<boolean> {
  const node = new RecordNode(client, `${layout.handlers}/${nodeName(name)}`, HandlerRecord);
  if (!(await node.find())) await budget.spend(HANDLER_BYTES, 'work');
  return node.update(({ kind, record }) => {
    const next = change(record ?? { name, waited: [] });
    return kind === 'newer' || JSON.stringify(next) === JSON.stringify(record) ? undefined : next;
  }, signal);
}
