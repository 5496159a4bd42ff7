import type { Meter } from '@opentelemetry/api';
import type { JobReport } from '../status/job-report';
import type { LocalGroup } from '../status/status.module';
import type { Cancel } from '../support/clock';
import { ofJob } from './attributes';
import { type Gauge, observeGauges, secondsHistogram } from './instruments';

/** From the job's record, so they are alike on every replica and outlast a restart. */
const GAUGES: Gauge<JobReport>[] = [
  {
    name: 'zk_leader.job.last_success_seconds',
    description: 'When the last successful run ended, in Unix time.',
    value: ({ lastSuccessAt }) => lastSuccessAt && lastSuccessAt.getTime() / 1000,
    lastValue: NaN,
  },
  {
    name: 'zk_leader.job.failures',
    description: 'Failed, interrupted and missed runs since the last success.',
    value: ({ failures }) => failures,
  },
  {
    name: 'zk_leader.job.overdue_seconds',
    description: 'How long the oldest tick that is due has waited.',
    value: ({ overdueMs }) => overdueMs / 1000,
  },
  {
    name: 'zk_leader.job.paused',
    description: '1 while the job is paused.',
    value: ({ paused }) => Number(paused),
  },
  {
    name: 'zk_leader.job.stuck',
    description: '1 while a run that was aborted has not returned.',
    value: ({ state }) => Number(state === 'stuck'),
  },
  {
    name: 'zk_leader.job.waiting_triggers',
    description: 'Triggers that have yet to start.',
    value: ({ waitingTriggers }) => waitingTriggers.length,
  },
];
/** `increase()` sees no step from a missing series to 1, so these start at 0. */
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
    const attributes = ofJob(name, event.job);
    if (event.type === 'started') {
      if (event.attempt === 1) lateness.record(Math.max(event.latenessMs, 0) / 1000, attributes);
    } else if (event.type === 'ended' && !event.shard) {
      // A sharded tick counts once, when it ends as a whole.
      runs.add(event.ticks ?? 1, { ...attributes, 'zk_leader.outcome': event.outcome });
      if (event.durationMs !== undefined) duration.record(event.durationMs / 1000, attributes);
    }
  });

  let started = new Set<string>();
  return observeGauges(meter, GAUGES, async () => {
    // In an outage the last reading stands, so that an alert on a last success still fires.
    const { status } = await group.feed.read();
    const jobs = status?.jobs.filter((job) => group.replica.jobs.canRun(job)) ?? [];
    for (const job of jobs.filter((each) => !started.has(each.name))) {
      for (const outcome of ALERTED_OUTCOMES) {
        runs.add(0, { ...ofJob(name, job.name), 'zk_leader.outcome': outcome });
      }
    }
    started = new Set(jobs.map((job) => job.name));
    return jobs.map((job) => [job, ofJob(name, job.name)]);
  });
}
