import type { Attributes, Meter } from '@opentelemetry/api';
import { isWaitingTrigger } from '../jobs/state/triggers';
import type { GroupStatus } from '../status/group-status';
import { type HandlerReport, problemsOfHandler } from '../status/handler-report';
import { lastSuccessOf } from '../status/job-status';
import type { LocalGroup } from '../status/status.module';
import { PROBLEMS, troublesOf } from '../status/troubles';
import type { Verdict } from '../status/verdict';
import type { Cancel } from '../support/clock';
import { ofGroup, ofHandler, ofJob } from './attributes';
import { type Gauge, observeGauges, SCRAPE_PATIENCE_MS, secondsHistogram } from './instruments';

/**
 * These gauges come from the job's record, so they are alike on every replica and outlast a
 * restart.
 */
const GAUGES: Gauge<Verdict>[] = [
  {
    name: 'zk_leader.job.last_success_seconds',
    description: 'When the last successful run ended, in Unix time.',
    value: (job) => {
      const time = lastSuccessOf(job);
      return time && time.getTime() / 1000;
    },
    lastValue: NaN,
  },
  {
    name: 'zk_leader.job.failures',
    description: 'Failed, interrupted and missed runs since the last success.',
    value: ({ failures }) => failures,
  },
  {
    name: 'zk_leader.job.overdue_seconds',
    description: 'How long work that is due has stood still.',
    value: ({ overdueMs }) => overdueMs / 1000,
  },
  {
    name: 'zk_leader.job.paused',
    description: '1 while the job is paused.',
    value: ({ isPaused }) => Number(isPaused),
  },
  {
    name: 'zk_leader.job.stuck',
    description: '1 while a run that was aborted has not returned.',
    value: ({ isStuck }) => Number(isStuck),
  },
  {
    name: 'zk_leader.job.waiting_triggers',
    description: 'Triggers that have yet to start.',
    value: ({ record }) => record.owed.filter(isWaitingTrigger).length,
  },
];
const HANDLER_GAUGES: Gauge<HandlerReport>[] = [
  {
    name: 'zk_leader.handler.schedules',
    description: "The handler's stored schedules.",
    value: ({ schedules }) => schedules,
  },
  ...(['failing', 'overdue', 'stuck', 'unowned'] as const).map((state): Gauge<HandlerReport> => ({
    name: `zk_leader.handler.${state}`,
    description: `Those that are ${state}.`,
    value: (handler) =>
      problemsOfHandler(handler).find(({ problem }) => problem === state)?.count ?? 0,
  })),
  {
    name: 'zk_leader.handler.waiting',
    description: 'Those that are postponed, or have a tick or a trigger that waits to start.',
    value: ({ backlog }) => backlog,
  },
  {
    name: 'zk_leader.handler.oldest_wait_seconds',
    description: 'How long the oldest of those has waited.',
    value: ({ oldestWaitMs }) => oldestWaitMs / 1000,
  },
  {
    name: 'zk_leader.handler.paused',
    description: '1 while the handler is paused.',
    value: ({ paused }) => Number(paused),
  },
];
const TROUBLES: Gauge<number> = {
  name: 'zk_leader.troubles',
  description: 'The jobs, handlers and tasks that have the problem, as the status has them.',
  value: (count) => count,
};
/**
 * Prometheus's `increase()` sees no step from a missing series to 1, so the counters of these
 * outcomes start at 0.
 */
const ALERTED_OUTCOMES = ['succeeded', 'failed', 'interrupted', 'missed'];
const DURATION_BUCKETS = [0.01, 0.1, 0.5, 1, 5, 15, 60, 300, 900, 3600, 14_400];
const LATENESS_BUCKETS = [0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60, 300];

export function measureJobs(meter: Meter, group: LocalGroup): Cancel {
  const { name } = group.settings;
  const runs = meter.createCounter('zk_leader.job.runs', {
    description: 'Runs, and ticks that did not run, by outcome.',
  });
  const duration = secondsHistogram(
    meter,
    'zk_leader.job.duration_seconds',
    'How long a run took.',
    DURATION_BUCKETS,
  );
  const lateness = secondsHistogram(
    meter,
    'zk_leader.job.lateness_seconds',
    'From a tick to the start of its first attempt.',
    LATENESS_BUCKETS,
  );

  group.replica.jobs.on('event', (event) => {
    const attributes =
      event.handler === undefined ? ofJob(name, event.job) : ofHandler(name, event.handler);
    if (event.type === 'started') {
      if (event.attempt === 1) lateness.record(Math.max(event.latenessMs, 0) / 1000, attributes);
    } else if (event.type === 'ended' && !event.shard) {
      // A sharded tick counts once, when it ends as a whole.
      runs.add(event.ticks ?? 1, { ...attributes, 'zk_leader.outcome': event.outcome });
      if (event.durationMs !== undefined) duration.record(event.durationMs / 1000, attributes);
    }
  });

  const observe = <T extends { name: string }>(
    gauges: Gauge<T>[],
    attributesOf: (group: string, name: string) => Attributes,
    pick: (status: GroupStatus) => T[],
  ): Cancel => {
    let started = new Set<string>();
    return observeGauges(meter, gauges, async () => {
      // In an outage the last reading stands, so that an alert on a last success still fires.
      const { status } = await group.feed.read(SCRAPE_PATIENCE_MS);
      const subjects = status ? pick(status) : [];
      for (const subject of subjects.filter((each) => !started.has(each.name))) {
        for (const outcome of ALERTED_OUTCOMES) {
          runs.add(0, { ...attributesOf(name, subject.name), 'zk_leader.outcome': outcome });
        }
      }
      started = new Set(subjects.map((each) => each.name));
      return subjects.map((subject) => [subject, attributesOf(name, subject.name)]);
    });
  };
  const stops = [
    // A replica cannot report its own absence, so the other replicas report the jobs that have no
    // replica.
    observe(GAUGES, ofJob, ({ jobs, countedAt }) =>
      jobs.filter(
        (job) =>
          job.handler === undefined &&
          (group.replica.jobs.canRun(job) || (job.problem && !job.isRunnable && countedAt)),
      ),
    ),
    observe(HANDLER_GAUGES, ofHandler, ({ handlers, countedAt }) => (countedAt ? handlers : [])),
    observeGauges(meter, [TROUBLES], async () => {
      const { status } = await group.feed.read(SCRAPE_PATIENCE_MS);
      if (!status?.countedAt) return [];
      const troubles = troublesOf(status);
      return PROBLEMS.filter((problem) => problem !== 'unknown').map((problem) => [
        troubles.filter((trouble) => trouble.problem === problem).length,
        { ...ofGroup(name), 'zk_leader.problem': problem },
      ]);
    }),
  ];
  return () => stops.forEach((stop) => stop());
}
