/** Which jobs a page shows. It is sent no others, so its cost does not grow with the group. No I/O. */
import BTree from 'sorted-btree';
import * as v from 'valibot';
import type { JobState } from '../jobs/job.types';
import { causeIdOf } from '../jobs/state/entry';
import type { JobRecord } from '../jobs/state/record';
import type { JobReport, Verdict } from '../status/job-report';
import { ScopedTaker } from '../status/job-selection';
import type { Paging, View } from './update';

const PAGE_SIZE = 50;
const MAX_KEPT = 10;
const collator = new Intl.Collator('en', { numeric: true });
const compare = (a: string, b: string): number =>
  collator.compare(a, b) || Number(a > b) - Number(a < b);

export const ViewSchema: v.GenericSchema<unknown, View> = v.object({
  search: v.optional(v.string(), ''),
  handler: v.optional(v.string()),
  cause: v.optional(v.string()),
  filter: v.optional(v.custom<JobState>((state) => typeof state === 'string')),
  page: v.optional(v.pipe(v.number(), v.integer(), v.minValue(0)), 0),
  kept: v.optional(v.pipe(v.array(v.string()), v.maxLength(MAX_KEPT)), []),
});

type Candidate = Pick<JobReport, 'name' | 'handler' | 'state'> & { readonly error?: string };

/** By name, never by state: a row must not move away under the pointer. */
export class PageSelection extends ScopedTaker {
  /** Up to the end of the page. */
  private readonly names = new BTree<string, undefined>(undefined, compare);
  private readonly counts: Paging['counts'] = {};
  private readonly text: string;
  private matching = 0;

  constructor(private readonly view: View) {
    super({ handler: view.handler });
    this.text = view.search.trim().toLowerCase();
  }

  /** Whether it is one of stored schedules too, which takes a pass over their records. */
  get isOfStored(): boolean {
    return this.text !== '' || this.view.handler !== undefined;
  }

  get paging(): Paging {
    const { matching, counts } = this;
    const lastPage = Math.max(Math.ceil(matching / PAGE_SIZE) - 1, 0);
    const page = Math.min(this.view.page, lastPage);
    const first = page * PAGE_SIZE;
    return { names: this.names.keysArray().slice(first), page, lastPage, first, matching, counts };
  }

  offer({ name, definition: { handler } }: JobRecord, verdictOf: () => Verdict): void {
    const { state, failure } = verdictOf();
    const { cause } = this.view;
    if (cause !== undefined && (!failure || causeIdOf(failure) !== cause)) return;
    this.add({ name, handler, state, error: failure?.error });
  }

  add({ name, handler, state, error }: Candidate): void {
    const { names, counts, text, view } = this;
    if (text && ![name, handler, error].some((each) => each?.toLowerCase().includes(text))) return;
    counts[state] = (counts[state] ?? 0) + 1;
    if (state !== (view.filter ?? state)) return;
    this.matching++;
    if (names.size === (view.page + 1) * PAGE_SIZE) {
      if (compare(name, names.maxKey()!) > 0) return;
      names.delete(names.maxKey()!);
    }
    names.set(name, undefined);
  }
}
