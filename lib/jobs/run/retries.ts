import { SHUTTING_DOWN } from '../../claims/claims';
import { backoffMs, MAX_BACKOFF_MS } from '../../support/backoff';
import type { Job } from '../job';
import type { Draft } from '../record/draft';
import { CANCELLED } from '../record/edits';
import { findEntry, historyOf, isRun } from '../record/history';
import {
  type Attempt,
  attemptOf,
  type Entry,
  type JobRecord,
  oneOffTimeOf,
  type RunRecord,
} from '../record/records';
import { endTick } from '../record/triggers';
import { retryWishOf } from '../retry.errors';
import type { HandlerResult } from './call-handler';

export const RUNNER_DIED = 'its runner died or was cut off';
/** A handler that always asks for no wait must not flood ZooKeeper. */
const MIN_DELAY_MS = 100;
const MAX_DEATH_WAIT_MS = 16 * MAX_BACKOFF_MS;

/** What the end of an attempt says of the next. */
export interface AttemptEnd extends Pick<HandlerResult, 'thrown' | 'delayMs'> {
  readonly nowMs: number;
}

/** Ends the record's claim with this entry, and asks for a further attempt if one is due. */
export function endAttempt<T extends RunRecord>(
  draft: Draft<T>,
  job: Job,
  entry: Entry,
  { nowMs, thrown, delayMs }: AttemptEnd,
): void {
  const mark = draft.record.claim!;
  draft.set({ claim: undefined } as Partial<T>);
  // Its schedule was removed, so the entry is reported and not kept.
  if (mark.orphaned) return void draft.added.push(entry);
  const { attempt, spared = 0, cancelled } = mark;
  const { outcome } = entry;
  const mayGoOn = outcome !== 'succeeded' && !cancelled && retryWishOf(thrown) !== 'never';
  if (!mayGoOn) {
    const isCut = cancelled && (outcome === 'interrupted' || outcome === 'postponed');
    draft.add(isCut ? { ...entry, outcome: 'cancelled' } : entry);
    return endTick(draft, mark, outcome === 'succeeded');
  }

  const next = {
    ...attemptOf(mark),
    attempt: attempt + 1,
    notBefore: undefined,
    postponed: undefined,
  };
  const isMoved = job.retries > 0 && wasShutDown(entry);
  draft.add(isMoved ? { ...entry, moved: true } : entry);
  if (isMoved) return putBack(draft, { ...next, spared: spared + 1 });
  if (delayMs !== undefined) {
    const notBefore = nowMs + Math.max(delayMs, MIN_DELAY_MS);
    return putBack(draft, { ...next, spared: spared + 1, notBefore, postponed: true });
  }
  if (attempt - spared > job.retries) return endTick(draft, mark, false);
  const waitMs = retryWaitMs(next, draft.record, job);
  putBack(draft, { ...next, notBefore: waitMs > MAX_BACKOFF_MS ? nowMs + waitMs : undefined });
}

/** Removes the record's claim, whose handler was never called. */
export function handBack<T extends RunRecord>(draft: Draft<T>): void {
  const mark = draft.record.claim!;
  draft.set({ claim: undefined } as Partial<T>);
  if (mark.orphaned) unspend(draft as Draft<RunRecord> as Draft<JobRecord>, mark);
  else if (mark.cancelled) draft.drop(mark, 'cancelled', CANCELLED);
  else putBack(draft, attemptOf(mark));
}

/** A one-off that was removed between its claim and its start has not run, and may be stored again. */
function unspend(draft: Draft<JobRecord>, { tick, attempt, trigger }: Attempt): void {
  const { spent, removed, through } = draft.record;
  if (attempt > 1 || trigger !== undefined || !spent?.includes(tick)) return;
  draft.set({ spent: spent.filter((time) => time !== tick) });
  if (!removed && oneOffTimeOf(draft.record) === tick) {
    draft.set({ through: Math.min(through, tick - 1) });
  }
}

/** The wait before a further attempt. */
export function retryWaitMs(
  { tick, attempt, spared = 0 }: Attempt,
  record: RunRecord,
  { backoff }: Job,
): number {
  const earlier = historyOf(record)
    .filter((entry) => entry.tick === tick && isRun(entry))
    .slice(0, attempt - 1);
  if (earlier[0] && wasShutDown(earlier[0])) return 0;
  // A tick that kills its process must not take one replica after another with it.
  const deaths = earlier.filter(isDeath).length;
  return Math.max(
    deaths > 1 ? MAX_BACKOFF_MS : 0,
    backoffMs(Math.max(attempt - spared - 1, 1), backoff),
  );
}

/** The same for a job whose every tick does: the wait before a new one, which doubles. */
export function deathWaitMs(record: RunRecord, nowMs: number): number {
  const last = findEntry(record, isRun);
  if (!last || !isDeath(last)) return 0;
  const runs = historyOf(record).filter(isRun);
  const survived = runs.findIndex((entry) => !isDeath(entry));
  const deaths = survived < 0 ? runs.length : survived;
  if (deaths < 2) return 0;
  const waitMs = Math.min(MAX_BACKOFF_MS * 2 ** (deaths - 2), MAX_DEATH_WAIT_MS);
  // That start is on another host's clock.
  return Math.min(Math.max(last.startedAt! + waitMs - nowMs, 0), waitMs);
}

function isDeath({ error }: Entry): boolean {
  return error === RUNNER_DIED;
}

function wasShutDown({ outcome, error }: Entry): boolean {
  return outcome === 'interrupted' && error?.startsWith(SHUTTING_DOWN) === true;
}

function putBack<T extends RunRecord>(draft: Draft<T>, attempt: Attempt): void {
  const { pending, requests = [] } = draft.record as RunRecord as JobRecord;
  if (!pending) return draft.set({ pending: attempt } as Partial<T>);
  // A trigger has gone ahead of a tick that waits for the end of a pause.
  const request = { ...attempt, id: attempt.trigger!, at: attempt.tick, trigger: undefined };
  draft.set({ requests: [request, ...requests] } as object);
}
