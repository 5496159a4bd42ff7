/**
 * A handler's record: the times whose ticks and triggers have had to wait for one of its slots. It
 * takes one write for any number of schedules, and tells each later owner that those are still owed.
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

const MAX_SPANS = 32;

export const HandlerRecord = v.looseObject({ name: v.string(), waited: Spans });
export type HandlerRecord = v.InferOutput<typeof HandlerRecord>;

export class Backlog {
  /** What this replica has read or noted. */
  spans: readonly Span[] = [];
  private readonly path: string;
  private readonly stored: Watched<void>;
  private readonly loop: SerialLoop;

  constructor(
    private readonly context: MemberContext,
    private readonly handler: string,
  ) {
    const { link, layout, clock, onError } = context;
    this.path = `${layout.handlers}/${nodeName(handler)}`;
    this.loop = new SerialLoop(clock, () => this.write(), onError);
    const load = async (): Promise<void> => {
      const znode = await watchNode(link.client, this.path);
      this.add(decode(HandlerRecord, znode?.data).record?.waited ?? []);
    };
    this.stored = new Watched(link.client, this.path, load, () => {});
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
    const { link, closed } = this.context;
    await new RecordNode(link.client, this.path, HandlerRecord).update(({ kind, record }) => {
      const { waited = [] } = record ?? {};
      if (kind === 'newer' || this.spans.every((span) => covers(waited, ...span))) return undefined;
      const spans = joinSpans([...waited, ...this.spans], MAX_SPANS);
      return { ...record, name: this.handler, waited: spans };
    }, closed);
    return undefined;
  }
}
