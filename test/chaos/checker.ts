import { Schedule } from '#lib/jobs/time/schedule';
import { storedHistoryOf } from '../support/records';
import {
  doubledTicks,
  fallenTokens,
  overlappingRuns,
  runsOf,
  termsOf,
  twoMasters,
} from '../support/history';

/** `records` are the jobs' znodes, as read again and again until every tick up to `endMs` was in. */
export function checkChaos({ events, faults, records, absences, endMs, output }) {
  // A frozen handler cannot hear its abort; it does as soon as it thaws.
  const wasFrozen = (run) =>
    faults.some(
      ({ kind, replica, from }) =>
        kind === 'freeze host' &&
        replica === run.replica &&
        run.at < from + 50 &&
        from < run.stoppedAt,
    );
  const runs = runsOf(events);
  const findings = {
    'two masters': twoMasters(events),
    'fallen tokens': fallenTokens(events),
    'doubled ticks': doubledTicks(events),
    'overlapped runs': overlappingRuns(events, wasFrozen),
    'unrecorded ticks': unrecordedTicks(records.filter(Boolean), runs, endMs),
    'ticks after unschedule': runs
      .filter(
        ({ job, tick }) =>
          job === 'fleeting' && absences.some(([from, to]) => from < tick && tick < to),
      )
      .map(({ tick }) => `tick ${tick}`),
    'stray output': output ? [output] : [],
  };
  const totals = {
    faults: faults.length,
    terms: termsOf(events).length,
    runs: runs.length,
    'runs overlapped while frozen':
      overlappingRuns(events).length - findings['overlapped runs'].length,
  };
  return { findings, totals };
}

function unrecordedTicks(records, runs, endMs) {
  return [...new Set<string>(records.map(({ name }) => name))].flatMap((name) => {
    const own = records.filter((record) => record.name === name);
    const schedule = Schedule.of(own[0].schedule);
    const outcomes = new Map();
    for (const { tick, lastTick = tick, outcome } of own.flatMap(storedHistoryOf)) {
      for (let each = tick; each <= lastTick; each = schedule.next(each)) {
        if (outcomes.get(each) !== 'succeeded') outcomes.set(each, outcome);
      }
    }
    const started = new Set(runs.filter(({ job }) => job === name).map(({ tick }) => tick));
    const findings = [];
    for (let tick = schedule.next(own[0].through); tick <= endMs; tick = schedule.next(tick)) {
      const outcome = outcomes.get(tick);
      // A tick that started needs no entry to be accounted for: a backlog can outrun the collector.
      const isFine =
        started.has(tick) ||
        (outcome && outcome !== 'succeeded' && (name !== 'all' || outcome === 'interrupted'));
      if (!isFine)
        findings.push(`${name}: tick ${tick} never started, and is recorded as ${outcome}`);
    }
    return findings;
  });
}
