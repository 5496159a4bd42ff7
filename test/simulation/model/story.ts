/**
 * All that a user could know of one name. A call takes effect at some moment from its `from` to its
 * `to`. One that is `open` may take none, and one that is `refused` takes none.
 */
import { DAY_MS, REMEMBERED_FOR_MS, SHIFTY } from './script';

/** Between two clocks, and from a write until its reader acts. */
export const SLACK_MS = 300;
const NOTHING = { op: 'none', from: -Infinity, to: -Infinity, result: 'ok' };

export const overlaps = (span, from, to = from) => span.from <= to && from <= span.to;
export const isOk = ({ result }) => result === 'ok';

/** The writes whose value may be the current one at some moment from `from` to `to`. */
function possible(writes, from, to) {
  const isOverwritten = (write) =>
    writes.some((later) => isOk(later) && write.to < later.from && later.to < from);
  return [NOTHING, ...writes].filter((write) => write.from <= to && !isOverwritten(write));
}

/** The first tick of a `schedule` call that is later than `afterMs`. Its cron is a daily one. */
export function nextTick({ options: { at, everyMs, cron, startAt, endAt } }, afterMs) {
  if (at) return +at > afterMs ? +at : Infinity;
  if (startAt) {
    const tick = +startAt + Math.max(Math.floor((afterMs - startAt) / everyMs) + 1, 0) * everyMs;
    return tick > (endAt ?? Infinity) ? Infinity : tick;
  }
  const [seconds, minutes, hours] = cron?.split(' ').map(Number) ?? [0, 0, 0];
  const [periodMs, phaseMs] = [everyMs ?? DAY_MS, ((hours * 60 + minutes) * 60 + seconds) * 1000];
  return (Math.floor((afterMs - phaseMs) / periodMs) + 1) * periodMs + phaseMs;
}

export const hasTick = (call, tick) => call.op === 'schedule' && nextTick(call, tick - 1) === tick;

export class Story {
  readonly runs;
  readonly all;
  /** Deploys change what kind of work it is. */
  readonly isShifty: boolean;

  constructor(
    readonly log,
    readonly name: string,
  ) {
    this.all = log.calls.filter((call) => call.name === name && call.result !== 'refused');
    this.runs = log.runs.filter((run) => run.name === name);
    this.isShifty = name === SHIFTY;
  }

  /** `ops` are separated by spaces. */
  calls(ops: string, from = -Infinity, to = Infinity) {
    const list = ops.split(' ');
    return this.all.filter((call) => list.includes(call.op) && overlaps(call, from, to));
  }

  has(ops: string, from = -Infinity, to = Infinity): boolean {
    return this.calls(ops, from, to).length > 0;
  }

  /** The calls of `schedule` and `unschedule` that may be in force. */
  definitions(from, to = from) {
    return possible(this.calls('schedule unschedule'), from, to);
  }

  /** The calls that may have asked for this run's tick, by their kind. */
  askers({ tick, from }) {
    // "`retry` takes the newest tick of each job that matches", or with `since` every one, "and gives how many".
    const isNewest = (call) =>
      this.has('unschedule schedule', tick) ||
      !this.runs.some((run) => run.tick > tick && run.from < call.from - SLACK_MS);
    const retries = this.log.calls.filter(
      (call) =>
        call.op === 'retry' &&
        (call.result === 'open' || call.value > 0 || this.faults(call.from, call.to).length > 0) &&
        tick <= call.to + SLACK_MS &&
        call.from <= from &&
        (call.isAll || isNewest(call)),
    );
    const isScheduled = this.calls('schedule', -Infinity, from).some((call) => hasTick(call, tick));
    return {
      ticks: Number(isScheduled || (this.isShifty && tick % 2000 === 0)),
      triggers: this.calls('trigger', tick - 20, tick),
      reruns: [
        ...this.calls('rerun', -Infinity, from).filter((call) => call.tick === tick),
        ...retries,
      ],
    };
  }

  /** The earlier runs of its tick, in any shard. */
  before(run) {
    return this.runs.slice(0, this.runs.indexOf(run)).filter(({ tick }) => tick === run.tick);
  }

  /** A fault, as against a deploy, can end a run at any point, and keep its end from being stored. */
  faults(from, to = from) {
    return this.log.troubles.filter((each) => each.op !== 'deploy' && overlaps(each, from, to));
  }

  /** Whether a working replica was certainly there. */
  isAttended(time): boolean {
    return !this.log.troubles.some((each) => overlaps(each, time - SLACK_MS, time + SLACK_MS));
  }

  mayBePaused(from, to = from): boolean {
    const writes = possible(this.calls('pause resume'), from - SLACK_MS, to + SLACK_MS);
    const holds = ['strict', 'patient'].flatMap((handler) =>
      this.holds(handler, from - SLACK_MS, to + SLACK_MS),
    );
    return [...writes, ...holds].some(({ op }) => op === 'pause' || op === 'hold');
  }

  /** A pause ends with its schedule, which may have been cleared away, and with its kind of work. */
  isPaused(from, to): boolean {
    const writes = possible(this.calls('pause resume unschedule'), from, to);
    const since = Math.min(...writes.map((write) => write.from));
    const hasShifted = this.isShifty && this.log.kinds.some(({ deploy }) => deploy.to >= since);
    return (
      writes.every(({ op }) => op === 'pause') && !hasShifted && !this.has('schedule', since, to)
    );
  }

  /** The calls of `pause` and `resume` on a handler that may be in force. */
  holds(handler, from, to = from) {
    const isSwitch = (call) => /hold|release/.test(call.op) && call.handler === handler;
    return possible(
      this.log.calls.filter((call) => isSwitch(call) && call.result !== 'refused'),
      from,
      to,
    );
  }

  /** False only for a one-off that has certainly finished, and so has to make room. */
  mayTakePlace(from, to): boolean {
    const calls = this.all.filter((call) => call.from <= to && call.op !== 'history');
    const [last, settledMs] = [calls.at(-1), from - 1400];
    if (!this.has('schedule', -Infinity, to)) return false;
    const isRecent = ({ options }) => options?.at > from - REMEMBERED_FOR_MS - SLACK_MS;
    if (calls.some(isRecent)) return true;
    // One that has recurred stays for two minutes after a run, since its `startAt` could repeat that.
    const hasRecurred = calls.some(({ op, options }) => op === 'schedule' && !options.at);
    if (hasRecurred && this.runs.some(({ tick }) => tick >= from - 120_000 - SLACK_MS)) return true;
    // A trigger from before the last call may still wait for a slot.
    const waits =
      this.runs.some((run) => run.tick <= to && run.to >= settledMs) ||
      this.has('cancel unschedule', settledMs);
    if (waits && this.has('trigger rerun', -Infinity, to)) return true;
    const isDone = (run) =>
      run.tick === +last.options?.at && run.outcome === 'succeeded' && run.to < from;
    const isAlone = calls.every((call) => call === last || call.to < last.from);
    const isQuiet = last.to < settledMs && !this.runs.some((run) => overlaps(run, settledMs, to));
    const isCalm = this.faults(last.from, to).length === 0 && this.isAttended(from);
    return !(isAlone && isQuiet && isCalm && !this.log.options.shards && this.runs.some(isDone));
  }
}
