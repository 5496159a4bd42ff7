import { backoffMs, MAX_BACKOFF_MS } from '../../support/backoff';
import type { Job } from '../job';
import type { Draft } from '../record/draft';
import { historyOf } from '../record/history';
import type { Attempt, Entry, RunRecord } from '../record/records';

export const RUNNER_DIED = 'its runner died or was cut off';

/** Ends the claim with this entry, and asks for a retry if the job has one left. */
export function endAttempt<T extends RunRecord>(draft: Draft<T>, job: Job, entry: Entry): void {
  const { tick, attempt = 1, trigger, outcome } = entry;
  const isRetried = outcome !== 'succeeded' && attempt <= job.retries;
  const pending = isRetried ? { tick, attempt: attempt + 1, trigger } : undefined;
  draft.add(entry);
  draft.set({ claim: undefined, pending } as Partial<T>);
}

/** The wait before an attempt. */
export function retryWaitMs({ tick, attempt, trigger }: Attempt, record: RunRecord): number {
  const deaths = historyOf(record).filter(
    (entry) => entry.tick === tick && entry.trigger === trigger && entry.error === RUNNER_DIED,
  );
  // A tick that kills its process must not take one replica after another with it.
  return deaths.length > 1 ? MAX_BACKOFF_MS : backoffMs(attempt - 1);
}
