/**
 * Tries every sequence of events through `step`, up to a depth. Beside each record it keeps what a user
 * would know: which ticks have fallen due, which were asked for, and which have started.
 */
import { join } from 'node:path';

const UNIT_MS = 60_000;
const START_MS = Date.UTC(2026, 0, 1);
const CLAIM = { id: 'claim', session: 'session', replica: 'replica' };

export const POLICIES = [
  { missed: 'latest', retries: 1 },
  { missed: 'all', retries: 0 },
  { missed: 'latest', retries: 0, missedWithinMs: UNIT_MS },
  { missed: 'skip', retries: 1 },
];

interface World {
  record: any;
  nowMs: number;
  /** The ticks and the triggers that must be found in the record. */
  due: number[];
  /** For each tick: its first attempts so far, less the times that it was asked for again. */
  starts: Record<number, number>;
  /** The ticks that were cancelled, or whose handler has been seen to end. */
  ended: number[];
  path: string[];
}

const isAheadIn = ({ through, definition }, tick) =>
  tick > through && definition.schedule.next(tick - 1) === tick;

/** `dist` may be a build with a planted bug. Gives the first sequence that breaks a rule, and how many states it has seen. */
export function search(dist: string, policy, depth: number): { failure?: string; states: number } {
  const load = (file) => require(join(dist, 'jobs', `${file}.js`));
  const [
    { step },
    { next },
    { blankRecord },
    { historyOf },
    { ticksToRetry },
    codec,
    { Schedule },
  ] = [
    ...['step', 'next', 'record', 'packed-history', 'reruns'].map((file) => `state/${file}`),
    'store/codec',
    'time/schedule',
  ].map(load);

  const definitionOf = (time, handler = 'old') => {
    const schedule = Schedule.of({ time, zone: 'UTC' });
    return {
      times: { ...schedule.source, zoneIsPinned: true },
      schedule,
      placement: 'master',
      handler,
    };
  };
  const isOneOff = ({ definition }, tick) => definition.times.time === tick;
  const apply = (world: World, event): World => ({
    ...world,
    record: step(world.record, event, world.nowMs),
  });
  const clock = (world: World) => apply(world, { type: 'clock', policy, writtenAtMs: world.nowMs });
  const isLive = ({ record }: World) => !record.isRemoved;

  const start = (before: World): World | undefined => {
    const world = clock(before);
    const { start: attempt } = next(world.record, false, world.nowMs);
    if (!attempt) return undefined;
    const { tick, number } = attempt;
    const claim = { ...CLAIM, startedAt: world.nowMs };
    const starts = { ...world.starts, [tick]: (world.starts[tick] ?? 0) + Number(number === 1) };
    return apply({ ...world, starts }, { type: 'start', attempt, claim, writtenAtMs: world.nowMs });
  };
  const end = (ending) => (world: World) => {
    const { run } = world.record;
    if (!run) return undefined;
    const ended = ending.reason === 'died' ? world.ended : [...world.ended, run.attempt.tick];
    // "`unschedule` erases" the outcome of a run that was under way, unless that was an interruption.
    const due = run.isOrphaned ? world.due.filter((tick) => !ended.includes(tick)) : world.due;
    return apply({ ...world, ended, due }, { type: 'end', policy, ending });
  };
  const define = (time, handler?) => (world: World) => {
    const { record, nowMs } = world;
    const was = record.definition.times.time;
    const isNew = record.isRemoved || was !== time;
    // "A one-off that has not begun is replaced." One that is claimed may yet turn out not to have.
    const isBegun = world.starts[was] > 0 && record.run?.attempt.tick !== was;
    const due = world.due.filter((tick) => !isNew || !isOneOff(record, tick) || isBegun);
    const isOwed = typeof time === 'number' && time <= nowMs && !world.ended.includes(time);
    return apply(
      { ...world, due: isOwed ? [...due, time] : due },
      { type: 'define', definition: definitionOf(time, handler) },
    );
  };
  const ask = (world: World, tick?: number) => {
    const id = `trigger ${world.path.length}`;
    const asked = apply(world, { type: 'ask', id, tick });
    const own = asked.record.owed.find(({ trigger }) => trigger === id)?.tick;
    if (tick === undefined)
      return { ...asked, due: [...world.due, own], starts: { ...world.starts, [own]: 0 } };
    return { ...asked, starts: { ...world.starts, [tick]: (world.starts[tick] ?? 0) - 1 } };
  };

  const moves: Record<string, (world: World) => World | false | undefined> = {
    'time passes': (world) => {
      const nowMs = world.nowMs + UNIT_MS;
      const tick = isLive(world) ? world.record.definition.schedule.next(world.nowMs) : Infinity;
      return { ...world, nowMs, due: tick <= nowMs ? [...world.due, tick] : world.due };
    },
    'the owner looks': (world) => !world.record.run && clock(world),
    'a run starts': (world) => !world.record.run && start(world),
    'it succeeds': end({ outcome: 'succeeded' }),
    'it fails': end({ outcome: 'failed' }),
    'it is postponed': end({ outcome: 'postponed', delayMs: 1.5 * UNIT_MS }),
    'its runner dies': end({ outcome: 'interrupted', reason: 'died' }),
    'it is handed back': (world) => {
      const { tick, number } = world.record.run?.attempt ?? {};
      const starts = { ...world.starts, [tick]: world.starts[tick] - Number(number === 1) };
      return world.record.run && apply({ ...world, starts }, { type: 'hand back' });
    },
    pause: (world) => isLive(world) && apply(world, { type: 'pause' }),
    resume: (world) => isLive(world) && apply(world, { type: 'resume' }),
    cancel: (world) => {
      const { owed, run } = world.record;
      const ended = [
        ...world.ended,
        ...[...owed, run?.attempt].flatMap((each) => each?.tick ?? []),
      ];
      return (
        isLive(world) &&
        apply({ ...world, ended }, { type: 'cancel', dueMs: world.nowMs, run: 'abort' })
      );
    },
    trigger: (world) => isLive(world) && ask(world),
    retry: (world) => {
      const [tick] = isLive(world) ? ticksToRetry(world.record, {}) : [];
      return tick !== undefined && ask(world, tick);
    },
    'every minute': define(`every ${UNIT_MS} ms`),
    'every minute, with a new handler': define(`every ${UNIT_MS} ms`, 'new'),
    'every other minute': define(`every ${2 * UNIT_MS} ms`),
    'a one-off': define(START_MS + 1000),
    'a later one-off': define(START_MS + UNIT_MS + 1000),
    unschedule: (world) => isLive(world) && apply({ ...world, due: [] }, { type: 'remove' }),
  };

  function brokenRule(world: World): string | undefined {
    const { record, due, starts } = world;
    if (Object.values(starts).some((count) => count > 1)) return 'a tick starts twice unasked';
    const history = historyOf(record);
    const isShown = (tick, entries = history) =>
      entries.some((each) => each.tick <= tick && tick <= (each.lastTick ?? each.tick));
    const isAhead = (tick) => isAheadIn(record, tick);
    const isUnderWay = (tick) =>
      [...record.owed, record.run?.attempt].some((each) => each?.tick === tick);
    for (const tick of due) {
      if (!isAhead(tick) && !isUnderWay(tick) && !isShown(tick)) return 'a tick vanishes';
      if (isAhead(tick) && starts[tick] > 0) return 'a tick is owed although it has begun';
    }
    return isLive(world) ? whatStaysUndone(world) : undefined;
  }

  /** With the pause ended and all runs succeeding, the clock moves only for the waits of further attempts. */
  function whatStaysUndone(from: World): string | undefined {
    const triggers = from.record.owed.filter(
      ({ trigger, rerun, number }) => trigger && !rerun && number === 1,
    );
    const { nowMs, record } = from;
    const newest = Math.max(...from.due.filter((tick) => isAheadIn(record, tick)));
    let world = apply(from, { type: 'resume' });
    const mayLapse =
      policy.missedWithinMs ||
      policy.missed === 'skip' ||
      record.pausedAt !== undefined ||
      record.run;
    for (let turn = 0; turn < 40; turn++) {
      world = clock(world.record.run ? moves['it succeeds'](world) : world);
      const { start: attempt } = next(world.record, false, nowMs, Infinity);
      if (!attempt) break;
      const starts = { ...world.starts, [attempt.tick]: 1 };
      world = apply(
        { ...world, starts },
        { type: 'start', attempt, claim: { ...CLAIM, startedAt: nowMs }, writtenAtMs: nowMs },
      );
    }
    const { owed, through, definition } = world.record;
    if (owed.length > 0 || definition.schedule.next(through) <= nowMs)
      return 'owed work never comes to run';
    if (triggers.some(({ tick }) => !world.starts[tick])) return 'a trigger does not wait';
    const isLost = newest > -Infinity && !mayLapse && world.starts[newest] === undefined;
    return isLost ? 'the newest tick does not run' : undefined;
  }

  const first = {
    record: blankRecord('job'),
    nowMs: START_MS + 30_000,
    due: [],
    starts: {},
    ended: [],
    path: [],
  };
  const seen = new Set<string>();
  let worlds: World[] = [first];
  for (let level = 0; level < depth; level++) {
    const reached: World[] = [];
    for (const world of worlds) {
      for (const [name, move] of Object.entries(moves)) {
        const moved = move(world);
        if (!moved) continue;
        // Each record goes through its stored form, which must give itself again.
        const text = JSON.stringify(codec.jobToJson(moved.record));
        const key =
          text.replace(/trigger \d+/g, '') +
          JSON.stringify([moved.nowMs, moved.due, moved.starts, moved.ended]);
        if (seen.has(key)) continue;
        seen.add(key);
        const after = {
          ...moved,
          record: codec.jobFromJson(JSON.parse(text)),
          path: [...world.path, name],
        };
        const isStable = JSON.stringify(codec.jobToJson(after.record)) === text;
        const rule = isStable ? brokenRule(after) : 'the stored form does not give itself again';
        if (rule) return { failure: `${rule}: ${after.path.join(', ')}`, states: seen.size };
        if (level < depth - 1) reached.push(after);
      }
    }
    worlds = reached;
  }
  return { states: seen.size };
}
