/** Which jobs a page shows. It is sent no others, so its cost does not grow with the group. */
import * as v from 'valibot';
import type { JobReport } from '../status/job-report';
import type { Paging, View } from './update';

const PAGE_SIZE = 50;
const { compare } = new Intl.Collator('en', { numeric: true });

export const ViewSchema: v.GenericSchema<unknown, View> = v.object({
  search: v.optional(v.string(), ''),
  filter: v.optional(v.custom<JobReport['state']>((state) => typeof state === 'string')),
  page: v.optional(v.pipe(v.number(), v.integer(), v.minValue(0)), 0),
  kept: v.optional(v.array(v.string()), []),
});

const sorted = new WeakMap<JobReport[], JobReport[]>();

export function select(
  all: JobReport[],
  { search, filter, page, kept }: View,
): { jobs: JobReport[]; paging: Paging } {
  // By name, never by state: a row must not move away under the pointer.
  const byName = sorted.get(all) ?? all.toSorted((a, b) => compare(a.name, b.name));
  sorted.set(all, byName);
  const text = search.trim().toLowerCase();
  const found = text ? byName.filter(({ name }) => name.toLowerCase().includes(text)) : byName;
  const counts: Paging['counts'] = {};
  for (const { state } of found) counts[state] = (counts[state] ?? 0) + 1;
  const matching = found.filter(
    ({ name, state }) => filter === undefined || state === filter || kept.includes(name),
  );
  const lastPage = Math.max(Math.ceil(matching.length / PAGE_SIZE) - 1, 0);
  const first = Math.min(page, lastPage) * PAGE_SIZE;
  const jobs = matching.slice(first, first + PAGE_SIZE);
  return {
    jobs,
    paging: {
      names: jobs.map(({ name }) => name),
      page: first / PAGE_SIZE,
      lastPage,
      first,
      matching: matching.length,
      total: all.length,
      counts,
    },
  };
}
