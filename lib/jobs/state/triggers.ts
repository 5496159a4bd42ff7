/**
 * Triggers, which ask for a new run at once or for a rerun of an earlier tick. A trigger waits
 * until it has run or is cancelled.
 */
import { InvalidRequestError, LimitError } from '../../support/call-errors';
import { quoted } from '../../support/text';
import { isProgressUsable, progressOf, replaceOwed } from './outcomes';
import { historyOf } from './packed-history';
import {
  type Attempt,
  attemptsOf,
  type Draft,
  firstAttemptAt,
  hasLostHandler,
  type JobRecord,
  ticksOf,
} from './record';
import { carryingOn } from './runs';

export interface TriggerRequest {
  /** The tick to run again. */
  readonly tick?: number;
  /** JSON. */
  readonly data?: string;
  readonly fresh?: boolean;
}

export interface AskEvent extends TriggerRequest {
  readonly type: 'ask';
  readonly id: string;
}

const MAX_WAITING_TRIGGERS = 16;
/** The limit for reruns that carry no data or progress. It is higher, since they are small. */
const MAX_WAITING_RERUNS = 128;

/**
 * Adds a trigger. It throws if the job has no room for the trigger, or if the progress of the tick
 * to run again is lost or no longer usable.
 */
export function onAsk(draft: Draft, event: AskEvent, serverMs: number): void {
  const twin = twinOf(draft, event);
  if (twin) {
    // The attempt that is owed anyway serves the trigger, and so runs even in a pause.
    if (twin.trigger === undefined) replaceOwed(draft, twin, { ...twin, trigger: event.id });
    return;
  }
  const attempt = attemptFor(draft, event, serverMs);
  const isBare = isBareRerun(attempt);
  const { length } = draft.owed.filter(
    (each) => isWaitingTrigger(each) && isBareRerun(each) === isBare,
  );
  if (length >= (isBare ? MAX_WAITING_RERUNS : MAX_WAITING_TRIGGERS)) {
    throw new LimitError(`Job ${quoted(draft.name)} has ${length} triggers waiting already.`);
  }
  draft.owed = [...draft.owed, attempt];
}

/** The attempt in `owed` that already does what the request asks for, if there is one. */
export function twinOf(
  record: JobRecord,
  { tick, data, fresh }: TriggerRequest,
): Attempt | undefined {
  return record.owed.find((attempt) => {
    if (attempt.tick !== tick || hasLostHandler(record, attempt)) return false;
    if (!fresh) return data === undefined || attempt.data === data;
    return (
      attempt.number === 1 &&
      (attempt.checkpoint ?? attempt.parts) === undefined &&
      attempt.data === data
    );
  });
}

export function isWaitingTrigger({ trigger, number }: Attempt): boolean {
  return trigger !== undefined && number === 1;
}

function attemptFor(
  record: JobRecord,
  { id, tick, data, fresh }: AskEvent,
  serverMs: number,
): Attempt {
  if (tick === undefined) {
    return { ...firstAttemptAt(unusedTick(record, serverMs)), trigger: id, data };
  }
  const attempt = { ...firstAttemptAt(tick), dueAt: serverMs, trigger: id, data };
  if (fresh) return attempt;
  const live = attemptsOf(record).find(
    (each) => each.tick === tick && (each === record.run?.attempt || each.number > 1),
  );
  const progress = live ?? progressOf(record, tick);
  if (progress === 'lost' || (progress && !isProgressUsable(progress, record.definition.shards))) {
    throw new InvalidRequestError(
      'scheduledAt',
      `Job ${quoted(record.name)}: how far the tick of ${new Date(tick).toISOString()} came, and with what data, is no longer known. To start it over, pass fresh: true, or --fresh on the command line.`,
    );
  }
  return carryingOn({ ...attempt, rerun: data === undefined ? 'same data' : 'own data' }, progress);
}

function isBareRerun({ tick, dueAt, data, checkpoint, parts }: Attempt): boolean {
  return tick !== dueAt && (data ?? checkpoint ?? parts) === undefined;
}

/**
 * Picks the tick of a new trigger: the first millisecond from `serverMs` on that no other run has.
 * The time must be unique, since a rerun names the run by its tick.
 */
function unusedTick(record: JobRecord, serverMs: number): number {
  const used = new Set([...attemptsOf(record), ...historyOf(record)].map(({ tick }) => tick));
  let tick = serverMs;
  while (used.has(tick) || ticksOf(record).next(tick - 1) === tick) tick++;
  return tick;
}
