/**
 * Sends the reads of one moment as one request. The versioned writes and transactions of that
 * moment likewise go as one `multi`.
 *
 * Invariant: each call has an outcome that it could have had if sent alone. Calls are served in the
 * order in which they were made, except for versioned writes and transactions. Such a write is sure
 * to come before another call only if the write was answered before that call was made.
 */
import Denque from 'denque';
import type { Clock } from '../support/clock';
import { SERVER_MAX_BYTES } from './limits';
import {
  ANY_VERSION,
  type Check,
  hasCode,
  type Request,
  type Send,
  type Transaction,
  type Write,
  ZkError,
  type ZkErrorCode,
  type Znode,
} from './protocol';
import type { Window } from './window';

/** Larger batches are no faster, and leave the server idle while the app deals with the replies. */
const MAX_CALLS = 100;
const MAX_NAME_BYTES = 4096;
/** A batch is filled to a quarter of the window, so that several batches can be in flight. */
const WINDOW_FRACTION = 1 / 4;

/** Tells the group of edits, by writes that go into the same `multi`. */
export interface Announcer {
  writesFor(names: string[]): Write[];
  /**
   * Gives the write that replaces the writes of `writesFor` when a quota refuses them. This write
   * adds no znode, and changes no znode's length.
   */
  writeWithoutRoom(): Promise<Write>;
  /**
   * Creates the nodes that the writes of `writesFor` need, after they have failed with `no-node`.
   */
  prepare(): Promise<void>;
  /**
   * Receives the results of the writes of `writesFor`. The callers in the batch wait for the
   * returned promise, which must not reject.
   */
  written(results: unknown[]): Promise<void> | undefined;
}

interface Call {
  readonly request: Request;
  readonly bytes: number;
  readonly resolve: (result: unknown) => void;
  readonly reject: (error: unknown) => void;
  /** Set once a quota has refused the usual announcement of its batch. */
  readonly announcement?: Write;
}

type Kind = 'reads' | 'writes' | 'single';

interface Batch {
  readonly kind: Kind;
  readonly calls: Call[];
  bytes: number;
  nameBytes: number;
}

export class Batcher {
  /** Called when `hasRoom` may have turned true. */
  onRoom: () => void = () => {};
  /** How many calls of each kind have yet to be answered. */
  readonly pending: Record<Kind, number> = { reads: 0, writes: 0, single: 0 };
  private readonly queue = new Denque<Batch>();
  /** The batches in the queue that a call may still join. */
  private open: Partial<Record<Kind, Batch>> = {};
  private isFlushDue = false;

  constructor(
    private readonly next: Send,
    private readonly clock: Clock,
    private readonly window: Window,
    private readonly announcer: Announcer,
  ) {}

  /** Whether a request would go out at once. */
  get hasRoom(): boolean {
    return this.window.hasRoom;
  }

  /** A batched `get` of a missing node gives undefined. */
  readonly send = (request: Request): Promise<unknown> =>
    new Promise((resolve, reject) => {
      const kind = kindOf(request);
      const edited = request.op === 'multi' ? request.edited : undefined;
      const nameBytes = edited === undefined ? 0 : Buffer.byteLength(JSON.stringify(edited));
      const bytes = this.window.bytesOf(request) + 2 * nameBytes;
      const maxBytes = Math.min(this.window.bytes, SERVER_MAX_BYTES) * WINDOW_FRACTION;
      let batch = this.open[kind];
      if (!batch || batch.bytes + bytes > maxBytes || batch.nameBytes > MAX_NAME_BYTES) {
        this.queue.push((batch = { kind, calls: [], bytes: 0, nameBytes: 0 }));
        if (kind === 'single') this.open = {};
        else this.open[kind] = batch;
      }
      batch.calls.push({ request, bytes, resolve, reject });
      batch.bytes += bytes;
      batch.nameBytes += nameBytes;
      this.pending[kind]++;
      if (batch.calls.length < MAX_CALLS) return this.flushSoon();
      this.open[kind] = undefined;
      this.flush();
    });

  private flushSoon(): void {
    if (this.isFlushDue) return;
    this.isFlushDue = true;
    this.clock.after(0, () => {
      this.isFlushDue = false;
      this.flush();
    });
  }

  private flush(): void {
    while (this.window.hasRoom && this.queue.length > 0) {
      const batch = this.queue.shift()!;
      if (this.open[batch.kind] === batch) this.open[batch.kind] = undefined;
      const { kind, calls } = batch;
      const served = kind === 'writes' ? this.write(batch) : this.read(batch);
      served.catch((error: unknown) => calls.forEach(({ reject }) => reject(error)));
    }
  }

  private async exchange({ kind, bytes, calls }: Batch, request: Request): Promise<unknown> {
    const flight = this.window.enter(bytes);
    try {
      const result = await this.next(request);
      this.window.answered(flight);
      return result;
    } catch (error) {
      if (hasCode(error, 'disconnected')) this.window.lost(flight);
      else this.window.answered(flight);
      throw error;
    } finally {
      this.pending[kind] -= calls.length;
      this.flush();
      if (this.hasRoom) this.onRoom();
    }
  }

  private async read(batch: Batch): Promise<void> {
    const { calls } = batch;
    const { request, resolve } = calls[0]!;
    if (batch.kind === 'single') return resolve(await this.exchange(batch, request));
    const paths = calls.map((call) => call.request.path);
    const results = await this.exchange(batch, { op: 'get-many', path: request.path, paths });
    let bytes = 0;
    for (const [index, result] of (results as (Znode | ZkErrorCode)[]).entries()) {
      const call = calls[index]!;
      if (typeof result === 'object') {
        bytes += result.stat.dataBytes;
        call.resolve(result);
      } else if (result === 'no-node') call.resolve(undefined);
      else call.reject(new ZkError(result, paths[index]!));
    }
    this.window.noteRead(bytes / calls.length);
  }

  private async write(batch: Batch): Promise<void> {
    const { calls } = batch;
    const transactions = calls.map(({ request }) => transactionOf(request));
    const guards = [...new Set(transactions.map(({ guard }) => guard))].filter(isText);
    const names = [...new Set(transactions.map(({ edited }) => edited))].filter(isText);
    const writes = guards.map((path): Write | Check => ({
      op: 'check',
      path,
      version: ANY_VERSION,
    }));
    const starts = transactions.map((each) => writes.push(...each.writes) - each.writes.length);
    const end = writes.length;
    const { announcer } = this;
    const { announcement } = calls[0]!;
    if (names.length > 0) {
      writes.push(...(announcement ? [announcement] : announcer.writesFor(names)));
    }

    let results: unknown[];
    try {
      const { path } = calls[0]!.request;
      results = (await this.exchange(batch, { op: 'multi', path, writes })) as unknown[];
    } catch (error) {
      const { index } = error as ZkError;
      if (index === undefined || hasCode(error, 'disconnected')) throw error;
      if (index >= end) return this.sendAgain(await this.afterFailedAnnouncement(calls, error));
      const failed =
        index < guards.length
          ? transactions.findIndex(({ guard }) => guard === guards[index])
          : starts.findLastIndex((start) => start <= index);
      calls[failed]!.reject(error);
      // The server has not looked at the calls after the failed call. Splitting those calls into
      // two batches bounds the bytes that are sent again if every call fails.
      const middle = Math.ceil((failed + 1 + calls.length) / 2);
      const first = [...calls.slice(0, failed), ...calls.slice(failed + 1, middle)];
      return this.sendAgain(first, calls.slice(middle));
    }
    const tidying = names.length > 0 && !announcement && announcer.written(results.slice(end));
    if (tidying) await tidying;
    for (const [index, { request, resolve }] of calls.entries()) {
      const start = starts[index]!;
      resolve(
        request.op === 'set' ? results[start] : results.slice(start, starts[index + 1] ?? end),
      );
    }
  }

  /**
   * Gives the calls to send again. A call that announces no edit, such as a claim, is always sent
   * again.
   */
  private async afterFailedAnnouncement(calls: Call[], error: unknown): Promise<Call[]> {
    if (hasCode(error, 'quota') && !calls[0]!.announcement) {
      const announcement = await this.announcer.writeWithoutRoom();
      return calls.map((call) => ({ ...call, announcement }));
    }
    const failure = hasCode(error, 'no-node')
      ? await this.announcer.prepare().catch((refusal: unknown) => refusal)
      : error;
    if (failure === undefined) return calls;
    const isEdit = ({ request }: Call): boolean => transactionOf(request).edited !== undefined;
    for (const { reject } of calls.filter(isEdit)) reject(failure);
    return calls.filter((call) => !isEdit(call));
  }

  private sendAgain(...batches: Call[][]): void {
    for (const calls of batches.toReversed()) {
      const bytes = calls.reduce((sum, call) => sum + call.bytes, 0);
      if (calls.length > 0) this.queue.unshift({ kind: 'writes', calls, bytes, nameBytes: 0 });
      this.pending.writes += calls.length;
    }
    this.flush();
  }
}

/**
 * A `set` with `ANY_VERSION` is not batched, since its caller may rely on it being served after the
 * reads that were called before it.
 */
function kindOf(request: Request): Kind {
  if (request.op === 'get') return request.watch ? 'single' : 'reads';
  if (request.op === 'set') return request.version === ANY_VERSION ? 'single' : 'writes';
  return request.op === 'multi' ? 'writes' : 'single';
}

function transactionOf(request: Request): Transaction {
  return request.op === 'multi' ? request : { writes: [request as Write] };
}

function isText(value: string | undefined): value is string {
  return value !== undefined;
}
