/**
 * The reference model: what `JobsService` and `LockService` owe their callers. It sees the calls,
 * their results, what the handlers saw, and when the machines were in trouble. It sees no znode.
 * Each rule gives false if it is broken.
 */
import { Violation } from '../checker';
import { EPOCH_MS } from '../timeline';
import {
  DAY_MS,
  MAX_SCHEDULES,
  MISSED_WITHIN_MS,
  POSTPONED_MS,
  REMEMBERED_FOR_MS,
  RETRIES,
  SHIFTY,
} from './script';
import { hasTick, isOk, nextTick, overlaps, SLACK_MS, Story } from './story';

type Rules = Record<string, (subject: any, story: Story) => unknown>;

/** "`backoff` is `{ firstMs: 1000 }`" by default. */
const FIRST_BACKOFF_MS = 1000;
/** For a new connection and a few round trips. */
const QUICK_MS = 50;
const countOf = ({ ticks, triggers, reruns }) => ticks + triggers.length + reruns.length;

/** The first attempt of a tick that no trigger has asked for. */
function isPlain(run, story: Story) {
  const { triggers, reruns } = story.askers(run);
  return run.attempt === 1 && triggers.length + reruns.length === 0;
}

/** Whether a trigger has asked for this run's tick with `fresh`. */
function hasFreshStart(run, story: Story) {
  return story.askers(run).reruns.some(({ isFresh }) => isFresh);
}

/** The run that this one has to carry on from, if it is certain. */
function forerunnerOf(run, story: Story) {
  const last = story.before(run).findLast(({ shard }) => shard === run.shard);
  const { ticks, triggers, reruns } = story.askers(run);
  if (!last || story.isShifty || ticks + triggers.length > 1) return undefined;
  // A one-off that has been cleared away takes its progress with it.
  const mayBeNew = story.has(
    reruns.length > 0 ? 'schedule unschedule' : 'unschedule',
    last.from,
    run.from,
  );
  return mayBeNew || hasFreshStart(run, story) ? undefined : last;
}

/**
 * The attempts that this one may follow. That is the tick's last one, unless the tick was asked for
 * with `fresh`. That is "a run of its own", so two series of attempts at one tick may take turns.
 */
function possibleLastAttemptsOf(run, story: Story) {
  const earlier = story.before(run).filter(({ shard }) => shard === run.shard);
  if (!hasFreshStart(run, story)) return [earlier.at(-1)];
  return [earlier.at(-1), ...earlier.filter(({ attempt }) => attempt === run.attempt - 1)];
}

/** Whether that run's success was certainly stored. */
function hasSucceeded(last, run, story: Story) {
  const isCancelled = story.has('cancel', last?.from - SLACK_MS, last?.to + SLACK_MS);
  return (
    last?.outcome === 'succeeded' && !isCancelled && story.faults(last.from, run.from).length === 0
  );
}

const FOR_RUNS: Rules = {
  'a refused call takes no effect': (run, story) => countOf(story.askers(run)) > 0,

  'a call takes effect once': (run, story) => {
    const firsts = [...story.before(run), run].filter(
      ({ attempt, shard = 0 }) => attempt === 1 && shard === (run.shard ?? 0),
    );
    return firsts.length <= countOf(story.askers(run));
  },

  'nothing starts after unschedule': (run, story) =>
    run.handler === 'declared' || story.definitions(run.from).some(({ op }) => op === 'schedule'),

  'a name has one piece of work': (run, story) => {
    const stored = story.definitions(run.tick - SLACK_MS, run.from);
    return (
      run.handler !== 'declared' ||
      !isPlain(run, story) ||
      stored.some(({ options }) => !options || options.at || options.endAt)
    );
  },

  'nothing starts in a pause': (run, story) =>
    !isPlain(run, story) || !story.isPaused(run.tick - SLACK_MS, run.from),

  // A claim from before the pause may be slow to start, as one before any other pause may.
  "nothing starts in its handler's pause": (run, story) => {
    const { triggers, reruns } = story.askers(run);
    const claimedFrom = Math.min(
      run.from - SLACK_MS,
      ...story.faults(run.from).map(({ from }) => from),
    );
    return (
      triggers.length + reruns.length > 0 ||
      story.holds(run.handler, claimedFrom, run.from).some(({ op }) => op !== 'hold')
    );
  },

  'retry leaves alone what has succeeded': (run, story) =>
    !hasSucceeded(forerunnerOf(run, story), run, story) ||
    story.askers(run).reruns.some(({ op }) => op === 'rerun'),

  'cancel reaches what waits': (run, story) => {
    const reaches = (cancel) =>
      run.tick < cancel.from - SLACK_MS &&
      story.faults(cancel.from, run.from).length === 0 &&
      !story.has('schedule', cancel.from - SLACK_MS, run.from);
    const cancels = story
      .calls('cancel')
      .filter((call) => isOk(call) && call.to + SLACK_MS < run.from);
    return story.isShifty || !isPlain(run, story) || !cancels.some(reaches);
  },

  // "The deadline is for the tick as a whole, so once it is split, each shard runs."
  'no tick starts after its deadline': (run, story) => {
    const isOneOff = story.calls('schedule').some(({ options }) => +options.at === run.tick);
    const isSkipping = story.log.options.missed === 'skip' && !isOneOff;
    const deadlineMs = isSkipping ? 1000 : run.handler === 'strict' ? MISSED_WITHIN_MS : Infinity;
    const isFree = run.handler === 'declared' || run.shard !== undefined || !isPlain(run, story);
    return isFree || run.from - run.tick <= deadlineMs + SLACK_MS;
  },

  'a retry waits for its backoff, and uses up one of the retries': (run, story) => {
    if (run.attempt === 1 || run.handler === 'declared')
      return run.retriesLeft === (run.handler === 'declared' ? 0 : RETRIES);
    return possibleLastAttemptsOf(run, story).some((last) => {
      // After a fault, the attempt may have been recorded as interrupted, or a shutdown may have moved it.
      const isCertain = !story.log.troubles.some((each) =>
        overlaps(each, last?.from, last?.to + SLACK_MS),
      );
      if (last?.outcome !== 'failed' || last.attempt !== run.attempt - 1 || !isCertain) return true;
      return (
        run.retriesLeft === last.retriesLeft - 1 &&
        run.from >= last.to + FIRST_BACKOFF_MS - SLACK_MS
      );
    });
  },

  'a run has the data of its call': (run, story) => {
    const { triggers, reruns } = story.askers(run);
    // "A tick that has not begun follows the schedule", but "a one-off that has not begun is replaced".
    const hasRecurred = story
      .calls('schedule', -Infinity, run.from)
      .some((call) => !call.options.at && hasTick(call, run.tick));
    const fits = (call) =>
      call.options?.data === run.data &&
      call.options.handler === run.handler &&
      (reruns.length > 0 || hasRecurred || !call.options.at || hasTick(call, run.tick));
    const stored = story.definitions(Math.min(run.tick, run.from) - SLACK_MS, run.from);
    return (
      run.handler === 'declared' ||
      triggers.some(({ data }) => data === run.data) ||
      stored.some(fits)
    );
  },

  'no tick is owed from before its schedule': (run, story) =>
    run.handler === 'declared' ||
    !isPlain(run, story) ||
    story
      .calls('schedule', -Infinity, run.from)
      .some(
        (call) =>
          hasTick(call, run.tick) &&
          (call.options.at ||
            call.from - SLACK_MS <= run.tick ||
            call.from - call.options.startAt <= 60_000 + SLACK_MS),
      ),

  'a postponed attempt waits': (run, story) =>
    possibleLastAttemptsOf(run, story).some((last) => {
      if (last?.outcome !== 'postponed' || run.attempt !== last.attempt + 1) return true;
      return (
        run.from >= last.to + POSTPONED_MS - SLACK_MS ||
        story.faults(last.from, run.from).length > 0
      );
    }),

  'a postponed attempt is followed by another': (run, story) => {
    const handlers = story
      .definitions(Math.min(run.tick, run.from) - SLACK_MS, Infinity)
      .map(({ options }) => options?.handler);
    const mayBeEnded =
      story.isShifty ||
      new Set(handlers.filter(Boolean)).size > 1 ||
      story.has('cancel unschedule', run.from - SLACK_MS) ||
      story.faults(run.from, Infinity).length > 0;
    // A call that asks for the tick itself takes the place of an attempt that a pause holds back.
    const isNext = (each) =>
      each.tick === run.tick &&
      each.shard === run.shard &&
      (each.attempt === run.attempt + 1 ||
        (each.from >= run.to &&
          story.mayBePaused(run.from, each.from) &&
          story.askers(each).reruns.some(({ op }) => op === 'rerun')));
    return run.outcome !== 'postponed' || mayBeEnded || story.runs.some(isNext);
  },

  'attempts have the same data': (run, story) =>
    story.askers(run).reruns.length > 0 || (forerunnerOf(run, story) ?? run).data === run.data,

  'a tick carries on where it has stopped': (run, story) => {
    const last = forerunnerOf(run, story);
    if (!last || story.before(run).some(({ outcome }) => outcome === 'succeeded')) return true;
    const hasData = !last.data.startsWith('trigger') || run.data === last.data;
    return hasData && (run.lastCheckpoint ?? 0) >= (last.checkpoint ?? 0);
  },

  'a shard that has succeeded does not run again': (run, story) =>
    run.shard === undefined ||
    !hasSucceeded(forerunnerOf(run, story), run, story) ||
    story.before(run).some(({ shard, outcome }) => shard !== run.shard && outcome === 'succeeded'),

  'asking twice adds nothing': (run, story) => {
    const last = forerunnerOf(run, story);
    return (
      !hasSucceeded(last, run, story) || story.askers(run).reruns.some(({ to }) => to >= last.to)
    );
  },
};

/** Two faults, or one and a pause, may each come between a claim and its start. */
function mayBeInterrupted({ from }, story: Story) {
  const { length } = story.faults(from, Infinity);
  return length > 1 || (length > 0 && story.mayBePaused(from, Infinity));
}

/** Whether a call of `schedule` is in force to the end, but for its data. */
function stands(call, story: Story) {
  const timingOf = ({ options }) => JSON.stringify({ ...options, data: undefined });
  const later = story.calls('schedule unschedule', call.from);
  return (
    call.op === 'schedule' &&
    !mayBeInterrupted(call, story) &&
    later.every((each) => timingOf(each) === timingOf(call))
  );
}

function hasStarted(tick, story: Story) {
  const shards = new Set(story.runs.filter((run) => run.tick === tick).map(({ shard }) => shard));
  return shards.has(undefined) || shards.size === story.log.options.shards;
}

/** Whether a further attempt may follow the run. */
function mayGoOn({ outcome, retriesLeft }) {
  return outcome === 'failed' ? retriesLeft > 0 : outcome !== 'succeeded';
}

const FOR_CALLS: Rules = {
  'a trigger runs': (call, story) => {
    if (!/trigger|rerun/.test(call.op) || story.isShifty || mayBeInterrupted(call, story))
      return true;
    const handlers = new Set(
      story.definitions(call.from, Infinity).map(({ options }) => options?.handler),
    );
    // "Asking for a tick that waits already adds nothing", and what waits may be a further attempt.
    const last = story.runs.findLast(({ tick, from }) => tick === call.tick && from <= call.to);
    const isTwin = call.op === 'rerun' && last !== undefined && mayGoOn(last);
    // "If its handler is replaced, a further attempt fails", as does a shard that has yet to start.
    const mayFail =
      handlers.size > 1 &&
      (isTwin || story.log.options.shards || story.faults(call.from, Infinity).length > 0);
    if (mayFail || story.has('cancel unschedule', call.from - SLACK_MS)) return true;
    if (call.op === 'trigger') return story.runs.some(({ data }) => data === call.data);
    // A run whose success has yet to be stored serves it too.
    const sinceMs = Math.min(
      call.from - SLACK_MS,
      ...story.faults(call.from).map(({ from }) => from - SLACK_MS),
    );
    return story.runs.some(({ tick, to }) => tick === call.tick && to >= sinceMs);
  },

  'a one-off runs': (call, story) => {
    const at = +call.options?.at;
    if (!(at <= story.log.endMs) || !stands(call, story)) return true;
    const [first, ...repeats] = story.calls('schedule').filter((each) => hasTick(each, at));
    // It may have been missed, or been cut short before its start, ahead of this call.
    const mayBeOver =
      repeats.includes(call) &&
      (story.faults(first.from, call.to).length > 0 ||
        first.options.handler === 'strict' ||
        story.log.options.shards);
    return (
      call.options.handler === 'strict' ||
      mayBeOver ||
      story.has('cancel', Math.max(at, first.from) - SLACK_MS) ||
      hasStarted(at, story)
    );
  },

  'a tick is owed until it has run': (call, story) => {
    if (!stands(call, story) || call.options.at || story.isShifty) return true;
    const { options, endMs, troubles } = story.log;
    if (call.options.handler === 'strict' || options.missed === 'skip') return true;
    for (let tick = nextTick(call, call.to + SLACK_MS); tick < endMs; tick = nextTick(call, tick)) {
      // Of a long night, only the newest tick is looked at.
      const night = troubles.find((each) => each.downMs > 100_000 && overlaps(each, tick, tick));
      if (night && nextTick(call, tick) < night.to) {
        tick = Math.max(tick, night.to - 2 * (call.options.everyMs ?? DAY_MS));
        continue;
      }
      if (hasStarted(tick, story) || story.has('cancel', tick - SLACK_MS)) continue;
      // Under `missed: 'all'`, only "ticks of the last 24 hours are owed", and earlier work goes first.
      if (story.runs.some((run) => run.tick < tick && run.from > tick + DAY_MS)) continue;
      // A newer tick takes its place, and may then fall into a run or a pause.
      const tickFrom = (from) => nextTick(call, Math.max(from - SLACK_MS, tick - 1));
      const passesOver = (run) =>
        run.tick > tick || tickFrom(options.shards ? run.tick : run.from) <= run.to + SLACK_MS;
      const isPaused = story.calls('pause').some(({ from }) => story.mayBePaused(tickFrom(from)));
      if (!isPaused && (options.missed === 'all' || !story.runs.some(passesOver))) return false;
    }
    return true;
  },

  'each tick is owed, running, or has one outcome': (call, story) => {
    const { jobs, from } = story.log.last;
    const job = jobs.find(({ name }) => name === call.name);
    const isLast =
      call.op === 'schedule' && story.calls('schedule unschedule', call.from).length === 1;
    // "The history keeps the last 20 entries", and a new ensemble knows only what its backup does.
    if (!isLast || !job || job.history.length >= 20 || story.isShifty || call.isImport) return true;
    const firstMs = call.options.at ? +call.options.at - 1 : call.to + SLACK_MS;
    // A one-off may be stored again after it has run, been removed and lost its history.
    if (
      call.options.at &&
      story.calls('schedule').filter((each) => hasTick(each, firstMs + 1)).length > 1
    )
      return true;
    for (
      let tick = nextTick(call, firstMs), count = 0;
      tick < from - SLACK_MS && count++ < 500;
      tick = nextTick(call, tick)
    ) {
      const isOwn = ({ scheduledAt, lastScheduledAt }) => !lastScheduledAt && +scheduledAt === tick;
      const isInRow = ({ scheduledAt, lastScheduledAt }) =>
        scheduledAt <= tick && tick <= lastScheduledAt;
      const hasBegun = [...job.history, ...(job.running ? [job.running] : [])].some(isOwn);
      // A row of the times before may lie around the time of a one-off.
      const { length } = job.history.filter(isInRow);
      const rows = call.options.at
        ? Math.min(length, Number(!hasBegun && !(job.dueSince <= tick)))
        : length;
      const isRetried = story.askers({ tick, from }).reruns.length > 0;
      const places =
        rows + Number(hasBegun && !(isRetried && rows > 0)) + Number(job.dueSince <= tick);
      // Ticks also wait behind a further attempt, whose time the job gives as its next.
      const mayWait =
        /failed|postponed|interrupted/.test(job.lastRun?.outcome) && tick > job.lastRun.scheduledAt;
      if (places > 1 || (places === 0 && !mayWait)) return false;
    }
    return true;
  },
};

/** By the words of each refusal: whether it can be true. */
const REFUSALS: Rules = {
  'There is no job "[^"]*"\\.$': ({ from, to }, story) =>
    story.isShifty ||
    story.definitions(from, to).some(({ options }) => !options || options.at || options.endAt),
  'has that name|is declared in code': (_, story) => story.isShifty,
  'is too old': ({ options: { at }, to }, { log }) =>
    at < to - DAY_MS ||
    log.calls.some(
      (each) =>
        each.from <= to &&
        each.result !== 'refused' &&
        overlaps({ from: at, to: to - REMEMBERED_FOR_MS }, each.options?.at),
    ),
  'is one too many': ({ from, to }, { log }) =>
    log.stories.filter((each) => each.mayTakePlace(from, to)).length >= MAX_SCHEDULES,
  'is no longer known': ({ tick, to }, story) =>
    story.isShifty ||
    story.has('unschedule', tick, to) ||
    story.runs.filter(({ outcome }) => outcome !== 'succeeded').length > 4,
  'triggers waiting already': (_, story) => story.calls('trigger rerun').length > 16,
  'not connected to ZooKeeper|shutting down|The app has shut down': ({ from, to }, { log }) =>
    log.troubles.some((each) => overlaps(each, from, to)),
  'is in the future': ({ tick, from }) => tick > from - SLACK_MS,
};

const FOR_REFUSED: Rules = {
  'a refusal is true': (call, story) =>
    Object.entries(REFUSALS).some(
      ([words, isTrue]) => new RegExp(words).test(call.error.message) && isTrue(call, story),
    ),
};

const FOR_TASKS: Rules = {
  'nothing starts in a pause': ({ from, endMs }, story) =>
    !story.calls('pause').some((pause) => {
      const time = Math.max(pause.to + SLACK_MS, from);
      return (
        time < endMs &&
        story.isPaused(pause.to + 1, time) &&
        story.faults(pause.from, time).length === 0
      );
    }),

  'a name has one piece of work': ({ from, endMs }, story) =>
    !story.runs.some(
      (run) =>
        run.handler !== 'declared' &&
        from + SLACK_MS < run.from &&
        run.from + SLACK_MS < endMs &&
        story.faults(from, run.from).length === 0,
    ),
};

const FOR_LOCKS: Rules = {
  'a call of a lock ends': ({ to }) => to < Infinity,

  'a lock is held once for each call that gets it': ({ id, value, result, error }, { log }) => {
    const [hold, second] = log.holds.filter((each) => each.id === id);
    if (result === 'ok') return value === id && !second && hold.abortedAt >= hold.to;
    return !second && (!hold || result === 'open' || error.name === 'AbortError');
  },

  'a refusal is true': ({ result, error, from, to, waitMs }) =>
    result !== 'refused' ||
    (error.name === 'LockTimeoutError'
      ? to - from >= waitMs - 1
      : /AbortError|shutting down|can bear/.test(String(error))),

  'a lock is busy only if another caller wants it': (call, { log }) =>
    call.error?.reason !== 'busy' ||
    log.troubles.some(({ from }) => from <= call.to && from > log.kinds[0].deploy.to) ||
    log.calls.some(
      (other) =>
        other !== call &&
        other.name === call.name &&
        overlaps(other, call.from - QUICK_MS, call.to),
    ),

  'a lock is unavailable only in trouble': ({ error, from, to }, { log }) =>
    error?.reason !== 'unavailable' || log.troubles.some((each) => overlaps(each, from, to)),

  'callers are served in order of arrival': (call, { log }) => {
    const placeOf = ({ id }) => log.holds.findIndex((hold) => hold.id === id);
    const hasPassed = (later) => {
      if (later.name !== call.name || later.id <= call.id || placeOf(later) < 0) return false;
      const isCalm = !log.troubles.some((each) =>
        overlaps(each, call.from, log.holds[placeOf(call)].from),
      );
      return (
        placeOf(later) < placeOf(call) &&
        (later.app === call.app || (isCalm && later.from > call.from + QUICK_MS))
      );
    };
    return placeOf(call) < 0 || !log.calls.some(hasPassed);
  },

  'one holder of a lock': ({ id, name }, { log }) => {
    // Nothing can stop a holder that is frozen, or whose session an operator has ended.
    const isExcused = (hold) =>
      log.troubles.some(
        (each) =>
          /pause|expire/.test(each.kind) &&
          each.app === hold.app &&
          overlaps(each, hold.from, hold.to),
      );
    const holds = log.holds.filter((hold) => hold.name === name && !isExcused(hold));
    const index = holds.findIndex((hold) => hold.id === id);
    const [last, hold] = [holds[index - 1], holds[index]];
    return !last || (last.endMs <= hold.from && last.fencingToken < hold.fencingToken);
  },
};

export function checkRules(log) {
  const error = log.errors.find(
    (line) => !/on purpose|have this name|handler was replaced/.test(line),
  );
  if (log.harms.length > 0) throw new Violation('a good guest', log.harms[0]);
  if (error) throw new Violation('no errors', error);
  for (const each of [...log.tasks, ...log.holds]) each.endMs = Math.min(each.to, each.abortedAt);
  const calls = log.calls.filter(({ op }) => op !== 'lock');
  const names = new Set<string>([SHIFTY, ...calls.map(({ name }) => name)]);
  log.stories = [...names].map((name) => new Story(log, name));

  const check = (rules: Rules, subjects) => {
    for (const subject of subjects) {
      const { name = '', from, error: refusal } = subject;
      const story = log.stories.find((each) => each.name === subject.name) ?? { log };
      const [broken] = Object.entries(rules).find(([, holds]) => !holds(subject, story)) ?? [];
      if (!broken) continue;
      const detail = `${JSON.stringify(name.slice(0, 9))}, at ${from - EPOCH_MS} ms`;
      throw new Violation(broken, refusal ? `${detail} (${refusal.message.slice(-100)})` : detail);
    }
  };
  check(FOR_RUNS, log.runs);
  check(FOR_TASKS, log.tasks);
  check(FOR_CALLS, calls.filter(isOk));
  check(
    FOR_REFUSED,
    calls.filter(({ result }) => result === 'refused'),
  );
  check(
    FOR_LOCKS,
    log.calls.filter(({ op }) => op === 'lock'),
  );
}
