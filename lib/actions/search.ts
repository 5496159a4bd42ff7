/** For the actions on many jobs. */
import { retryBriefly } from '../group/access';
import { JobReader, type Scope, type JobVisitor } from '../status/job-reader';
import { inBatches } from '../support/lists';
import { requireHandler } from '../work/look-up';
import type { ActionContext } from './action';

const EDITED_AT_ONCE = 500;

/**
 * Shows each job in the scope to a new visitor, and returns that visitor. After a lost connection
 * the search begins again with another new visitor.
 */
export function search<T extends Pick<JobVisitor, 'visit'>>(
  { access }: ActionContext,
  scope: Scope,
  newVisitor: () => T,
): Promise<T> {
  return retryBriefly(access, async () => {
    const visitor = newVisitor();
    let hasAny = false;
    const visit: JobVisitor['visit'] = (job) => {
      hasAny = true;
      visitor.visit(job);
    };
    await new JobReader(access, [{ scope, visit }]).scan();
    if (!hasAny && scope.handler !== undefined) await requireHandler(access, scope.handler);
    return visitor;
  });
}

/** Edits the items some hundreds at a time, and adds up the numbers that the edits return. */
export async function editEach<T>(
  context: ActionContext,
  items: readonly T[],
  edit: (item: T) => Promise<number>,
): Promise<number> {
  let [done, total] = [0, 0];
  await inBatches(items, EDITED_AT_ONCE, async (item) => {
    const count = await edit(item);
    total += count;
    context.onProgress?.(++done, items.length);
  });
  return total;
}
