/** The failures of a handler's schedules, grouped by their cause. No I/O. */
import * as v from 'valibot';
import { causeIdOf, causeOf, type Entry } from '../jobs/state/entry';

const MAX_COUNTED_CAUSES = 1000;
const MAX_SHOWN_CAUSES = 10;
const MAX_COUNTED_MESSAGES = 10;
const MAX_SHOWN_MESSAGES = 3;
/**
 * Matches the quoted parts and the words of an error. A word with a digit in it is taken for a
 * number or an id.
 */
const PARTS = /"[^"]*"|(?<!\w)'[^']*'|`[^`]*`|[\w-]+/g;

/**
 * Stands for the schedules whose errors differ only in numbers and quoted parts. It has their
 * count, and the job, error and time of the newest failure among them.
 */
const Message = v.object({ count: v.number(), job: v.string(), error: v.string(), at: v.number() });
type Message = v.InferOutput<typeof Message>;

export const Cause = v.object({
  id: v.string(),
  /** The class of the error, its code and where it was thrown, or else the outcome. */
  origin: v.string(),
  count: v.number(),
  /** The most frequent first. */
  messages: v.array(Message),
});
export type Cause = v.InferOutput<typeof Cause>;

interface CountedCause extends Omit<Cause, 'messages'> {
  readonly messages: Map<string, Message>;
}

export class CauseCounter {
  private readonly causes = new Map<string, CountedCause>();
  private total = 0;

  get counted(): { causes: Cause[]; otherFailures: number } {
    const causes = [...this.causes.values()]
      .toSorted((a, b) => b.count - a.count || a.id.localeCompare(b.id))
      .slice(0, MAX_SHOWN_CAUSES)
      .map((cause) => ({
        ...cause,
        messages: [...cause.messages.values()]
          .toSorted((a, b) => b.count - a.count || a.error.localeCompare(b.error))
          .slice(0, MAX_SHOWN_MESSAGES),
      }));
    return { causes, otherFailures: causes.reduce((left, { count }) => left - count, this.total) };
  }

  add(job: string, failure: Entry): void {
    const { causes } = this;
    const origin = causeOf(failure);
    this.total++;
    if (!causes.has(origin) && causes.size < MAX_COUNTED_CAUSES) {
      causes.set(origin, { id: causeIdOf(failure), origin, count: 0, messages: new Map() });
    }
    const cause = causes.get(origin);
    if (!cause) return;
    cause.count++;

    const { tick, startedAt: at = tick, error = '' } = failure;
    const wording = error.replace(PARTS, (part) => (/^["'`]|\d/.test(part) ? '#' : part));
    const known = cause.messages.get(wording);
    if (!known && cause.messages.size >= MAX_COUNTED_MESSAGES) return;
    const newest = known && known.at >= at ? known : { job, error, at };
    cause.messages.set(wording, { ...newest, count: (known?.count ?? 0) + 1 });
  }
}
