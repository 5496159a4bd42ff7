/**
 * Which jobs a page shows. It is sent no others, so its cost does not grow with the group. No I/O.
 */
import BTree from 'sorted-btree';
import * as v from 'valibot';
import type { JobState } from '../jobs/job.types';
import { causeIdOf } from '../jobs/state/entry';
import type { Scope, JobVisitor } from '../status/job-reader';
import type { Verdict } from '../status/verdict';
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

/**
 * Selects the jobs of one page of the list. They are sorted by name and never by state, since a row
 * must not move away under the pointer.
 */
export class PageSelection implements JobVisitor {
  readonly scope: Scope;
  /** The names of the matching jobs, from the first job to the end of the wanted page. */
  private readonly names = new BTree<string, undefined>(undefined, compare);
  private readonly counts: Paging['counts'] = {};
  private readonly text: string;
  private found = 0;
  private matching = 0;

  constructor(private readonly view: View) {
    this.scope = { handler: view.handler };
    this.text = view.search.trim().toLowerCase();
  }

  /** Whether the view includes stored schedules, which takes a pass over their records. */
  get isOfStored(): boolean {
    return this.text !== '' || this.view.handler !== undefined;
  }

  get paging(): Paging {
    const { found, matching, counts } = this;
    const lastPage = Math.max(Math.ceil(matching / PAGE_SIZE) - 1, 0);
    const page = Math.min(this.view.page, lastPage);
    const first = page * PAGE_SIZE;
    return {
      names: this.names.keysArray().slice(first),
      page,
      lastPage,
      first,
      matching,
      found,
      counts,
    };
  }

  visit({ name, handler, state, problem, failure }: Verdict): void {
    const { names, counts, text, view } = this;
    if (view.cause !== undefined && (!failure || causeIdOf(failure) !== view.cause)) return;
    const texts = [name, handler, failure?.error];
    if (text && !texts.some((each) => each?.toLowerCase().includes(text))) return;
    this.found++;
    // A pause must not hide a job from the list of those that have its problem.
    const states =
      problem && problem !== 'conflicting' && problem !== state ? [state, problem] : [state];
    for (const each of states) counts[each] = (counts[each] ?? 0) + 1;
    if (!states.includes(view.filter ?? state)) return;
    this.matching++;
    if (names.size === (view.page + 1) * PAGE_SIZE) {
      if (compare(name, names.maxKey()!) > 0) return;
      names.delete(names.maxKey()!);
    }
    names.set(name, undefined);
  }
}
