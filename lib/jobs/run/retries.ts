import { backoffMs, MAX_BACKOFF_MS } from '../../support/backoff';
import { SHUTTING_DOWN } from '../../claims/claims';
import type { Job } from '../job';
import type { Draft } from '../record/draft';
import { CANCELLED } from '../record/edits';
import { historyOf } from '../record/history';
import {
  type Attempt,
  attemptOf,
  type Entry,
  type JobRecord,
  type RunRecord,
} from '../record/records';

export const RUNNER_DIED = 'its runner died or was cut off';

/** Ends the record's claim with this entry, and asks for a retry if the job has one left. */
export function endAttempt<T extends RunRecord>(
  draft: Draft<T>,
  { retries }: Job,
  entry: Entry,
): void {
  const mark = draft.record.claim!;
  draft.set({ claim: undefined } as Partial<T>);
  // Its schedule was removed, so the entry is reported and not kept.
  if (mark.orphaned) return void draft.added.push(entry);
  draft.add(
    mark.cancelled && entry.outcome === 'interrupted' ? { ...entry, outcome: 'cancelled' } : entry,
  );
  if (entry.outcome === 'succeeded' || mark.cancelled || retries === 0) return;
  const { attempt, spared = 0 } = mark;
  const next = { ...attemptOf(mark), attempt: attempt + 1 };
  if (wasShutDown(entry)) putBack(draft, { ...next, spared: spared + 1 });
  else if (attempt - spared <= retries) putBack(draft, next);
}

/** Removes the record's claim, whose handler was never called. */
export function handBack<T extends RunRecord>(draft: Draft<T>): void {
  const mark = draft.record.claim!;
  draft.set({ claim: undefined } as Partial<T>);
  if (mark.cancelled) draft.drop(mark, 'cancelled', CANCELLED);
  else if (!mark.orphaned) putBack(draft, attemptOf(mark));
}

/** The wait before an attempt. */
export function retryWaitMs(
  { tick, attempt, trigger, spared = 0 }: Attempt,
  record: RunRecord,
): number {
  const earlier = historyOf(record).filter(
    (entry) => entry.tick === tick && entry.trigger === trigger,
  );
  if (earlier[0] && wasShutDown(earlier[0])) return 0;
  // A tick that kills its process must not take one replica after another with it.
  const deaths = earlier.filter(({ error }) => error === RUNNER_DIED).length;
  return deaths > 1 ? MAX_BACKOFF_MS : backoffMs(Math.max(attempt - spared - 1, 1));
}

function wasShutDown({ outcome, error }: Entry): boolean {
  return outcome === 'interrupted' && error?.startsWith(SHUTTING_DOWN) === true;
}

function putBack<T extends RunRecord>(draft: Draft<T>, attempt: Attempt): void {
  const record: RunRecord & Partial<JobRecord> = draft.record as RunRecord as JobRecord;
  // 0.1.0 would make a pending attempt without its data, and does not look at the requests.
  if (attempt.data !== undefined && record.name !== undefined) {
    const request = { ...attempt, id: attempt.trigger!, at: attempt.tick, trigger: undefined };
    draft.set({ requests: [request, ...(record.requests ?? [])] } as object);
  } else draft.set({ pending: attempt } as Partial<T>);
}
