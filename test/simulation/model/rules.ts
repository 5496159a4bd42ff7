/**
 * The reference model: what `JobsService` and `LockService` owe their callers. It sees the calls,
 * their results, what the handlers saw, and when the machines were in trouble. It sees no znode.
 *
 * A call takes effect at some moment from its `from` to its `to`. One that is `open` may take none,
 * and one that is `refused` takes none.
 */
import { Violation } from '../checker';
import { EPOCH_MS } from '../timeline';
import { DAY_MS, MAX_SCHEDULES, MISSED_WITHIN_MS, SHIFTY } from './script';

/** Between two clocks, and from a write until its reader acts. */
const SLACK_MS = 300;
const NOBODY = { op: 'none', from: -Infinity, to: -Infinity, result: 'ok' };

const overlaps = (span, from, to) => span.from <= to && from <= span.to;
const isOk = ({ result }) => result === 'ok';

/** The writes whose value may be the current one at some moment from `from` to `to`. */
function possible(writes, from, to = from) {
  const isOverwritten = (write) =>
    writes.some((later) => isOk(later) && write.to < later.from && later.to < from);
  return [NOBODY, ...writes].filter((write) => write.from <= to && !isOverwritten(write));
}

/** The first tick of a `schedule` call that is later than `afterMs`. */
function nextTick({ options: { at, everyMs, cron } }, afterMs) {
  if (at) return +at > afterMs ? +at : Infinity;
  const [seconds, minutes, hours] = cron?.split(' ').map(Number) ?? [0, 0, 0];
  const [periodMs, phaseMs] = [everyMs ?? DAY_MS, ((hours * 60 + minutes) * 60 + seconds) * 1000];
  return (Math.floor((afterMs - phaseMs) / periodMs) + 1) * periodMs + phaseMs;
}
const hasTick = (call, tick) => call.op === 'schedule' && nextTick(call, tick - 1) === tick;

function demand(holds: unknown, rule: string, { name = '', tick = undefined, from }: any) {
  if (holds) return;
  const subject = `${JSON.stringify(name.slice(0, 9))}${tick ? `, tick ${tick - EPOCH_MS}` : ''}`;
  throw new Violation(rule, `${subject}, at ${from - EPOCH_MS} ms`);
}

/** All that happened under one name. */
class Story {
  readonly runs;
  readonly definitions;
  private readonly all;

  constructor(
    private readonly log,
    readonly name: string,
  ) {
    this.all = log.calls.filter((call) => call.name === name && call.result !== 'refused');
    this.runs = log.runs.filter((run) => run.name === name);
    this.definitions = this.calls(/schedule/);
  }

  calls(op: RegExp, from = -Infinity, to = Infinity) {
    return this.all.filter((call) => op.test(call.op) && overlaps(call, from, to));
  }

  /** A fault, as against a deploy, can end a run at any point, and keep its end from being stored. */
  hasFault(from, to = from) {
    return this.log.troubles.some((each) => each.op !== 'deploy' && overlaps(each, from, to));
  }

  /** Whether a working replica was certainly there. */
  isAttended(time) {
    return !this.log.troubles.some((each) => overlaps(each, time - SLACK_MS, time + SLACK_MS));
  }

  mayBePaused(from, to) {
    return possible(this.calls(/pause|resume/), from - SLACK_MS, to + SLACK_MS).some(
      ({ op }) => op === 'pause',
    );
  }

  /** A pause ends with its schedule, which may have been cleared away, and with its kind of work. */
  isPaused(from, to) {
    const writes = possible(this.calls(/pause|resume|unschedule/), from, to);
    const since = Math.min(...writes.map((write) => write.from));
    const isShifted =
      this.name === SHIFTY && this.log.kinds.some(({ deploy }) => deploy.to >= since);
    const isNew = this.calls(/^schedule/, since, to).length > 0;
    return writes.every(({ op }) => op === 'pause') && !isShifted && !isNew;
  }

  rerunsOf({ tick }, from = -Infinity, to = Infinity) {
    return this.calls(/rerun/, from, to).filter((call) => call.tick === tick);
  }

  triggerOf({ tick }, data?) {
    return this.calls(/trigger/, tick - 20, tick).find((call) => (data ?? call.data) === call.data);
  }

  before(run) {
    const same = this.runs.filter(({ tick, shard }) => tick === run.tick && shard === run.shard);
    return same.slice(0, same.indexOf(run));
  }
}

/** Each start was asked for, once, and by a call that is still in force. */
function checkStart(story: Story, run) {
  const { tick, from, attempt } = run;
  const reruns = story.rerunsOf(run, -Infinity, from);
  const triggers = story.calls(/trigger/, tick - 20, tick).length;
  const isStored = story.definitions.some((call) => call.from <= from && hasTick(call, tick));
  const isTick = isStored || (story.name === SHIFTY && tick % 2000 === 0);
  const isDeclared = run.handler === 'declared';
  const starts = story.runs.filter(
    (each) =>
      each.tick === tick &&
      each.attempt === 1 &&
      (each.shard ?? 0) === (run.shard ?? 0) &&
      each.from <= from,
  );
  demand(
    starts.length <= Number(isTick) + triggers + reruns.length,
    'each call takes effect once',
    run,
  );
  demand(isTick || triggers > 0 || reruns.length > 0, 'a refused call takes no effect', run);
  const isScheduled = possible(story.definitions, from).some(({ op }) => op === 'schedule');
  demand(isDeclared || isScheduled, 'nothing starts after unschedule', run);
  if (triggers > 0 || reruns.length > 0 || attempt > 1) return;

  demand(!story.isPaused(tick - SLACK_MS, from), 'nothing starts in a pause', run);
  const isCancelledBy = (cancel) =>
    isOk(cancel) &&
    tick < cancel.from - SLACK_MS &&
    cancel.to + SLACK_MS < from &&
    !story.hasFault(cancel.from, from) &&
    story.calls(/^schedule/, cancel.from - SLACK_MS, from).length === 0;
  demand(
    story.name === SHIFTY || !story.calls(/cancel/).some(isCancelledBy),
    'cancel reaches what waits',
    run,
  );
}

/** It has the data of its call, and carries on where its tick has stopped. */
function checkProgress(story: Story, run) {
  const { tick, from, data } = run;
  const earlier = story.before(run);
  const last = earlier.at(-1);
  const reruns = story.rerunsOf(run, -Infinity, from);
  const definitions = possible(story.definitions, Math.min(tick, from) - SLACK_MS, from);
  const fits = (call) =>
    call.options?.data === data &&
    call.options.handler === run.handler &&
    (reruns.length > 0 || hasTick(call, tick) || !call.options.at);
  const hasOwnData = story.triggerOf(run, data) && data !== undefined;
  demand(
    hasOwnData || run.handler === 'declared' || definitions.some(fits),
    'a run has the data of its call',
    run,
  );
  if (!last || story.name === SHIFTY || story.calls(/unschedule/, last.from, from).length > 0)
    return;
  if (
    reruns.length === 0 &&
    story.calls(/trigger/, tick - 20, tick).length + Number(tick % 1000 === 0) < 2
  ) {
    demand(data === last.data, 'attempts have the same data', run);
  }
  if (reruns.length === 0 && run.attempt === 1) return;
  if (reruns.some(({ isFresh }) => isFresh)) return;

  const ofTick = story.runs.filter(
    (each) => each.tick === tick && each.from <= from && each !== run,
  );
  const lastOfEach = [...new Map(ofTick.map((each) => [each.shard, each])).values()] as any[];
  if (last.outcome === 'succeeded' && !story.hasFault(last.from, from)) {
    const isWhole =
      ofTick.some((each) => each.shard !== run.shard && each.outcome === 'succeeded') ||
      run.shard === undefined;
    demand(
      isWhole || story.calls(/cancel/, last.from, last.to + SLACK_MS).length > 0,
      'a shard that has succeeded is not run again',
      run,
    );
    const isAskedSince =
      story.rerunsOf(
        run,
        Math.max(...lastOfEach.map((each) => each.to).filter((to) => to <= from)) - SLACK_MS,
        from,
      ).length > 0;
    demand(
      isAskedSince ||
        run.shard !== undefined ||
        story.calls(/cancel/, last.from, last.to + SLACK_MS).length > 0,
      'asking twice adds nothing',
      run,
    );
  }
  if (ofTick.some(({ outcome }) => outcome === 'succeeded')) return;
  // A one-off that has been cleared away takes its progress with it.
  if (story.calls(/^schedule/, last.from, from).length > 0 && run.attempt === 1) return;
  demand(
    !(last.checkpoint > (run.lastCheckpoint ?? 0)),
    'a tick carries on from its checkpoint',
    run,
  );
  demand(
    !last.data?.startsWith('trigger') || data === last.data,
    'a tick carries on with its data',
    run,
  );
}

/** What a call that has resolved asked for has started by the end. */
function checkOwed(story: Story, call, { options, endMs, troubles }) {
  const hasStarted = (fits) =>
    story.runs.filter(fits).length >= (story.name === SHIFTY ? 1 : (options.shards ?? 1));
  const isUndone = (op: RegExp, from) => story.calls(op, from - SLACK_MS).length > 0;
  // Two deaths, or one and a pause, may each come between a claim and its start.
  const faults = troubles.filter((each) => each.op !== 'deploy' && each.to >= call.from);
  if (faults.length > 1 || (faults.length > 0 && story.mayBePaused(call.from, endMs))) return;
  const others = story.calls(/schedule/, call.from).filter((other) => other !== call);
  const changesHandler =
    new Set(possible(story.definitions, call.from, Infinity).map((each) => each.options?.handler))
      .size > 1;

  if (call.op !== 'schedule') {
    const isAbandoned = troubles.some(({ downMs, to }) => downMs >= 300_000 && to >= call.from);
    if (
      isAbandoned ||
      changesHandler ||
      story.name === SHIFTY ||
      isUndone(/cancel|unschedule/, call.from)
    )
      return;
    const isServed = (run) =>
      call.op === 'trigger'
        ? run.data === call.data
        : run.tick === call.tick && run.to >= call.from - SLACK_MS;
    const isRacing = call.op === 'rerun' && story.hasFault(call.from);
    return demand(isRacing || story.runs.some(isServed), 'a trigger runs', call);
  }

  const { at, everyMs, handler } = call.options;
  const isSame = (other) =>
    other.op === 'schedule' &&
    JSON.stringify({ ...other.options, data: 0 }) === JSON.stringify({ ...call.options, data: 0 });
  if (!others.every(isSame)) return;
  if (at) {
    const twins = story.definitions.filter((other) => hasTick(other, +at));
    const dueMs = Math.max(+at, call.to);
    const isInTime =
      handler === 'patient' ||
      (story.isAttended(dueMs) && dueMs - +at < MISSED_WITHIN_MS - SLACK_MS && twins[0] === call);
    const mayBeSpent =
      twins[0] !== call &&
      (story.hasFault(twins[0].from, call.to) ||
        twins.some((each) => each.options.handler === 'strict'));
    if (+at > endMs || !isInTime || mayBeSpent || isUndone(/cancel/, Math.max(+at, twins[0].from)))
      return;
    return demand(
      hasStarted((run) => run.tick === +at),
      'a one-off runs',
      call,
    );
  }
  for (let tick = nextTick(call, call.to + SLACK_MS); tick < endMs; tick = nextTick(call, tick)) {
    const away = troubles.find((each) => each.op === 'deploy' && overlaps(each, tick, tick));
    if (away) tick = Math.max(tick, away.to - (everyMs ?? 0));
    if (away || !story.isAttended(tick) || story.name === SHIFTY || isUndone(/cancel/, tick))
      continue;
    const fallsInto = ({ from, to }) =>
      nextTick(call, Math.max(from - SLACK_MS, tick - 1)) <= to + SLACK_MS;
    const isPassedOver = (run) =>
      options.missed !== 'all' &&
      (run.tick > tick || fallsInto(options.shards ? { from: run.tick, to: run.to } : run));
    const isPaused = story.calls(/pause/).some((pause) =>
      fallsInto({
        from: pause.from,
        to: Math.min(
          ...story
            .calls(/resume/, pause.to)
            .filter((each) => isOk(each) && each.from > pause.to)
            .map(({ to }) => to),
        ),
      }),
    );
    demand(
      isPaused || hasStarted((run) => run.tick === tick) || story.runs.some(isPassedOver),
      'waiting is not lateness',
      { ...call, tick },
    );
  }
}

/** A call is refused only for a reason that is true. */
function checkRefusal(stories: Map<string, Story>, call, log) {
  const { name, from, to, error } = call;
  const story = stories.get(name)!;
  const { message } = error;
  const mayBeGone = (each) => each.op !== 'schedule' || each.options.at;
  const reasons: [RegExp, () => unknown][] = [
    [
      /There is no job "[^"]*"\.$/,
      () => name === SHIFTY || possible(story.definitions, from, to).some(mayBeGone),
    ],
    [/has that name|is declared in code/, () => name === SHIFTY],
    [
      /too old/,
      () =>
        +call.options.at < to - DAY_MS ||
        log.calls.some(
          (each) =>
            each.result !== 'refused' &&
            each.from <= to &&
            each.options?.at >= call.options.at &&
            each.options.at <= to,
        ),
    ],
    [
      /one too many/,
      () =>
        [...stories.values()].filter((each) => mayTakePlace(each, from, to)).length >=
        MAX_SCHEDULES,
    ],
    [
      /no longer known/,
      () =>
        name === SHIFTY || story.runs.filter(({ outcome }) => outcome !== 'succeeded').length > 4,
    ],
    [/triggers waiting already/, () => story.calls(/trigger|rerun/).length > 16],
    [/in the future/, () => call.tick > from - SLACK_MS],
  ];
  demand(
    reasons.find(([words]) => words.test(message))?.[1](),
    `a refusal is true (${message.slice(-80)})`,
    call,
  );
}

function mayTakePlace(story: Story, from, to) {
  const last = story
    .calls(/./, -Infinity, to)
    .filter(({ op }) => op !== 'history')
    .at(-1);
  if (!last || story.definitions.length === 0) return false;
  const isDone = (run) =>
    run.tick === +last.options?.at && run.outcome === 'succeeded' && run.shard === undefined;
  const isSettled =
    story.calls(/./, last.from, to).length === 1 &&
    story.runs.every((run) => run.to < from - 4000 || run.from > to);
  return !(
    isSettled &&
    last.to < from - 4000 &&
    story.runs.some((run) => isDone(run) && run.to < from) &&
    !story.hasFault(last.from, to) &&
    story.isAttended(from)
  );
}

function checkTask(story: Story, task, { endMs }) {
  const to = Math.min(task.to, task.abortedAt, endMs);
  for (const pause of story.calls(/pause/).filter(isOk)) {
    const time = Math.max(pause.to + SLACK_MS, task.from);
    const isLate =
      time < to && story.isPaused(pause.to + 1, time) && !story.hasFault(pause.from, time);
    demand(!isLate, 'nothing starts in a pause', task);
  }
  const isBeside = (run) =>
    run.handler !== 'declared' && task.from + SLACK_MS < run.from && run.from + SLACK_MS < to;
  demand(
    !story.runs.some((run) => isBeside(run) && !story.hasFault(task.from, run.from)),
    'one name, one piece of work',
    task,
  );
}

function checkLocks({ calls, holds, troubles }) {
  // Nothing can stop a frozen holder, or one whose session an operator has ended.
  const isExcused = (hold) =>
    troubles.some(
      (each) =>
        /pause|expire/.test(each.kind) &&
        each.app === hold.app &&
        overlaps(each, hold.from, hold.to),
    );
  const lastOf = new Map();
  for (const hold of holds.filter((each) => !isExcused(each))) {
    const last = lastOf.get(hold.name);
    demand(!last || Math.min(last.to, last.abortedAt) <= hold.from, 'one holder of a lock', hold);
    demand(!last || last.fencingToken < hold.fencingToken, 'fencing', hold);
    lastOf.set(hold.name, hold);
  }
  for (const call of calls.filter(({ op }) => op === 'lock')) {
    const own = holds.filter(({ id }) => id === call.id);
    const { name, message } = call.error ?? {};
    demand(call.to < Infinity, 'a call of a lock ends', call);
    if (isOk(call))
      demand(
        own.length === 1 && call.value === call.id && own[0].abortedAt >= own[0].to,
        'a lock gives its result',
        call,
      );
    else if (call.error && name !== 'AbortError') {
      const isLate = name === 'LockTimeoutError' && call.to - call.from >= call.waitMs - 1;
      demand(
        own.length === 0 && (isLate || /shutting down|can bear/.test(message)),
        `a refusal is true (${message})`,
        call,
      );
    }
  }
}

export function checkRules(log) {
  const [harm] = log.harms;
  const error = log.errors.find((line) => !/on purpose|have this name/.test(line));
  if (harm) throw new Violation('a good guest', harm);
  if (error) throw new Violation('no errors', error);
  const calls = log.calls.filter(({ op, name }) => op !== 'lock' && name);
  const names = new Set<string>([SHIFTY, ...calls.map(({ name }) => name)]);
  const stories = new Map([...names].map((name) => [name, new Story(log, name)]));
  for (const run of log.runs) {
    checkStart(stories.get(run.name)!, run);
    checkProgress(stories.get(run.name)!, run);
  }
  for (const task of log.tasks) checkTask(stories.get(SHIFTY)!, task, log);
  for (const call of calls) {
    if (call.result === 'refused') checkRefusal(stories, call, log);
    else if (isOk(call) && /^schedule|trigger|rerun/.test(call.op))
      checkOwed(stories.get(call.name)!, call, log);
  }
  checkLocks(log);
}
