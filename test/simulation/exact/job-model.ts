/**
 * One job, as docs/jobs.md describes it. It lists each tick by itself, and knows nothing of records.
 * The numbers in the comments are those of "The rules" there.
 */

export interface Options {
  missed: 'latest' | 'all' | 'skip';
  missedWithinMs?: number;
  retries: number;
  backoff: { firstMs: number; maxMs: number };
}

/** `isTrigger` is also set for a tick that `retry` has asked for. */
interface Attempt {
  tick: number;
  attempt: number;
  retriesLeft: number;
  dueAt: number;
  isTrigger?: boolean;
  notBefore?: number;
  isPostponed?: boolean;
  checkpoint?: unknown;
  ownData?: unknown;
  /** The handler and the data with which the tick has begun. */
  began?: { handler: string; data: unknown };
}

const DAY_MS = 86_400_000;
/** Times are stored in whole milliseconds. */
const ROUNDING_MS = 2;

function tickAfter({ at, everyMs, startAt, endAt = Infinity }: any, afterMs: number): number {
  if (at !== undefined) return at > afterMs ? at : Infinity;
  const phaseMs = startAt ?? 0;
  const count = Math.max(Math.floor((afterMs - phaseMs) / everyMs) + 1, startAt ? 0 : -Infinity);
  return phaseMs + count * everyMs <= endAt ? phaseMs + count * everyMs : Infinity;
}

export class JobModel {
  /** Undefined while there is no such job. */
  definition: { handler: string; data?: unknown; times: any } | undefined;
  isPaused = false;
  run: (Attempt & { startedAt: number; isCancelled?: boolean; isOrphan?: boolean }) | undefined;
  /** What the history has to say, oldest first. A tick that was lost twice over may have either outcome. */
  outcomes: { tick: number; attempt?: number; outcome: string[]; last?: Attempt }[] = [];
  /** The ticks that have fallen due and have not begun, oldest first. */
  ticks: number[] = [];
  /** Further attempts and triggers. */
  attempts: Attempt[] = [];
  private nowMs = 0;
  private readonly begunOneOffs = new Set<number>();

  constructor(private readonly options: Options) {}

  get nextTick(): number {
    return this.definition ? tickAfter(this.definition.times, this.nowMs) : Infinity;
  }

  /** Whether something has ended that its owner records only once it gets to the job. */
  get hasUnrecorded(): boolean {
    return this.ticks.some((tick) => !this.isOwed(tick)) || this.attempts.some(this.hasLostHandler);
  }

  advance(nowMs: number) {
    while (this.nextTick <= nowMs) {
      this.nowMs = this.nextTick;
      this.ticks.push(this.nowMs);
      // "A tick that falls into a pause is skipped", except that of a one-off.
      if (this.isPaused && !this.isOneOff(this.nowMs)) this.passOver('skipped');
    }
    this.nowMs = nowMs;
  }

  /** Rule 4: of its ticks, retries and triggers, the first that no pause holds. */
  next(isHandlerPaused: boolean): Attempt | undefined {
    if (this.run) return undefined;
    const tick = this.ticks.find((each) => this.isOwed(each));
    const rank = ({ attempt, isTrigger }: Attempt) => (attempt === 1 ? 2 : isTrigger ? 0 : 1);
    const [first] = [...this.attempts, ...(tick === undefined ? [] : [this.firstAttempt(tick)])]
      .filter((each) => !this.hasLostHandler(each))
      .filter(({ isTrigger }) => isTrigger || !(this.isPaused || isHandlerPaused))
      .toSorted((a, b) => rank(a) - rank(b) || a.dueAt - b.dueAt);
    return (first?.notBefore ?? 0) <= this.nowMs + ROUNDING_MS ? first : undefined;
  }

  /** The owner has got to the job. */
  record() {
    // Rule 6: a further attempt under another handler fails.
    for (const attempt of this.attempts.filter(this.hasLostHandler)) this.drop(attempt, 'failed');
    if (this.attempts.some(({ attempt }) => attempt > 1)) return;
    const missed = this.ticks.filter((tick) => !this.isOwed(tick));
    this.ticks = this.ticks.filter((tick) => !missed.includes(tick));
    for (const tick of missed) this.outcomes.push({ tick, outcome: ['missed'] });
  }

  /** Gives what the handler has to be told. */
  start(attempt: Attempt) {
    this.record();
    const { handler, data } = attempt.began ?? this.definition!;
    if (attempt.attempt === 1 && !attempt.isTrigger) {
      this.ticks = this.ticks.filter((tick) => tick !== attempt.tick);
      if (this.isOneOff(attempt.tick)) this.begunOneOffs.add(attempt.tick);
    }
    this.attempts = this.attempts.filter((each) => each !== attempt);
    this.run = { ...attempt, began: { handler, data }, startedAt: this.nowMs };
    const { tick, retriesLeft, checkpoint: lastCheckpoint, ownData = data } = attempt;
    return { tick, attempt: attempt.attempt, retriesLeft, handler, data: ownData, lastCheckpoint };
  }

  /** `how` is what the handler did: 'returns', 'heeds the abort', 'throws', 'gives up' or 'postpones'. */
  end(how: string, postponedMs: number) {
    const { startedAt, isCancelled, isOrphan, ...attempt } = this.run!;
    const { retries, backoff, missed } = this.options;
    this.run = undefined;
    // Rule 8: a handler that returns has succeeded, unless an abort could have cut it short.
    const outcome =
      how === 'returns'
        ? 'succeeded'
        : isCancelled
          ? 'cancelled'
          : how === 'postpones'
            ? 'postponed'
            : 'failed';
    const further = {
      ...attempt,
      attempt: attempt.attempt + 1,
      isPostponed: outcome === 'postponed',
    };
    if (!isOrphan) {
      this.outcomes.push({
        tick: attempt.tick,
        attempt: attempt.attempt,
        outcome: [outcome],
        last: attempt,
      });
      if (outcome === 'postponed')
        this.attempts.push({ ...further, notBefore: this.nowMs + postponedMs });
      if (outcome === 'failed' && how === 'throws' && attempt.retriesLeft > 0) {
        const waitMs = Math.min(
          backoff.firstMs * 2 ** (retries - attempt.retriesLeft),
          backoff.maxMs,
        );
        this.attempts.push({
          ...further,
          retriesLeft: attempt.retriesLeft - 1,
          notBefore: this.nowMs + waitMs,
        });
      }
    }
    // "A tick that falls into a run of its job is skipped", except under 'all' and for a one-off.
    const isSkipping = missed !== 'all' && this.definition?.times.at === undefined;
    if (isSkipping && this.ticks.some((tick) => tick > startedAt)) {
      // "It does not take the place of a tick that was waiting before the run."
      const waiting = this.ticks.findLast((tick) => tick <= startedAt);
      for (const tick of this.ticks.splice(0)) {
        if (tick === waiting) this.ticks.push(tick);
        else this.outcomes.push({ tick, outcome: [tick > startedAt ? 'skipped' : 'missed'] });
      }
    }
    if (this.isPaused) this.dropRetries();
  }

  /** Rule 5. */
  schedule(definition) {
    const old = this.definition;
    const { at, startAt = -Infinity, endAt = Infinity } = definition.times;
    if (JSON.stringify(old?.times) !== JSON.stringify(definition.times)) {
      // "A one-off that has not begun is replaced."
      this.ticks = this.ticks.filter((tick) => !this.isOneOff(tick));
      const newest = this.ticks.at(-1);
      for (const tick of this.ticks.splice(0)) {
        if (tick === newest && startAt <= tick && tick <= endAt) this.ticks.push(tick);
        else this.outcomes.push({ tick, outcome: ['missed'] });
      }
      // "A one-off never runs twice."
      if (at <= this.nowMs && !this.begunOneOffs.has(at))
        this.ticks = [...this.ticks, at].toSorted((a, b) => a - b);
    }
    this.definition = definition;
  }

  unschedule() {
    Object.assign(this, {
      definition: undefined,
      isPaused: false,
      ticks: [],
      attempts: [],
      outcomes: [],
    });
    if (this.run) this.run.isOrphan = true;
  }

  pause() {
    this.isPaused = true;
    this.dropRetries();
  }

  cancel() {
    for (const attempt of this.attempts) this.drop(attempt, 'cancelled');
    this.passOver('cancelled');
    if (this.run) this.run.isCancelled = true;
  }

  /** Rule 3. */
  trigger(ownData) {
    this.attempts.push({ ...this.firstAttempt(this.nowMs), isTrigger: true, ownData });
  }

  /** "`retry` takes the newest tick, if it failed or was missed. Skipped ticks do not count as newer." */
  retry(): number {
    const results = this.outcomes.filter(({ outcome }) => outcome[0] !== 'skipped');
    const begun = [
      ...this.attempts.filter(({ attempt }) => attempt > 1),
      ...(this.run ? [this.run] : []),
    ];
    // "The newest is the one that has ended last, leaving out triggers that were older than a tick before them."
    let tick = -Infinity;
    for (const each of results) if (!each.last?.isTrigger || each.tick >= tick) tick = each.tick;
    if (begun.some((each) => each.tick > tick)) return 0;
    const result = results.findLast((each) => each.tick === tick);
    const isBusy = [...this.attempts, this.run].some((each) => each?.tick === tick);
    if (isBusy || !/failed|missed/.test(result?.outcome[0] ?? '')) return 0;
    const { checkpoint, ownData } = result!.last ?? {};
    this.attempts.push({
      ...this.firstAttempt(tick),
      dueAt: this.nowMs,
      isTrigger: true,
      checkpoint,
      ownData,
    });
    return 1;
  }

  private firstAttempt(tick: number): Attempt {
    return { tick, attempt: 1, retriesLeft: this.options.retries, dueAt: tick };
  }

  private isOneOff(tick: number): boolean {
    return this.definition?.times.at === tick;
  }

  /** Rules 1 and 2. */
  private isOwed(tick: number): boolean {
    const { missed, missedWithinMs } = this.options;
    const deadlineMs = missed === 'skip' && !this.isOneOff(tick) ? 1000 : missedWithinMs;
    if (this.nowMs - tick > (deadlineMs ?? Infinity)) return false;
    if (tick === this.ticks.at(-1) || this.isOneOff(tick)) return true;
    return missed === 'all' && this.nowMs - tick <= (deadlineMs ?? DAY_MS);
  }

  private readonly hasLostHandler = ({ began }: Attempt) =>
    began !== undefined && began.handler !== this.definition?.handler;

  private passOver(outcome: string) {
    const entries = this.ticks.map((tick) => ({
      tick,
      outcome: this.isOwed(tick) ? [outcome] : [outcome, 'missed'],
    }));
    this.outcomes.push(...entries);
    this.ticks = [];
  }

  /** "A run under way finishes without retries." A trigger's retries run, and a postponed attempt waits. */
  private dropRetries() {
    for (const attempt of this.attempts)
      if (!attempt.isTrigger && !attempt.isPostponed) this.drop(attempt, 'skipped');
  }

  private drop(attempt: Attempt, outcome: string) {
    const either =
      this.hasLostHandler(attempt) && outcome !== 'failed' ? [outcome, 'failed'] : [outcome];
    this.attempts = this.attempts.filter((each) => each !== attempt);
    this.outcomes.push({
      tick: attempt.tick,
      attempt: attempt.attempt,
      outcome: either,
      last: attempt,
    });
  }
}
