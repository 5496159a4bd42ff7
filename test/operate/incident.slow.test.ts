/** A bad deploy, as the engineer on call meets it, with the documented alerts on a real Prometheus. */
import { beforeAll, expect } from 'vitest';
import { freePort } from '../../scripts/zookeeper';
import { read } from '../docs/compile';
import { range } from '../simulation/search';
import { seedSchedules } from '../support/seed';
import { test, until } from '../support/test';
import { cli, cliJson } from './cli';
import { installPrometheus, startPrometheus, testRules } from './prometheus';

const TENANTS = Number(process.env.TENANTS ?? 5000);
const BROKEN = TENANTS / 25;
/** With one slot, they take longer than a tick may wait. */
const REMINDERS = 180;
const RULES = /```yaml\n(.*?)```/s.exec(read('docs/monitoring.md'))![1];

beforeAll(installPrometheus, 600_000);

/** Runs in the app. */
function setUp({ define, OnJob, report, sleep }) {
  define('report', [OnJob('report', { concurrency: 50 })], ({ job, scheduledAt }) => {
    const tenant = Number(job.split('-')[1]);
    const isBroken = tenant % 25 === 0;
    if (isBroken) report('tried', { job, tick: +scheduledAt, isFixed: !process.env.BROKEN });
    if (isBroken && process.env.BROKEN) throw new TypeError(`tenant ${tenant} has no ledger`);
    if (tenant < 4 && !isBroken) throw new RangeError(`tenant ${tenant} is over its quota`);
  });
  define('remind', [OnJob('remind', { concurrency: 1 })], async ({ job }) => {
    await sleep(500);
    report('reminded', { job });
  });
}

test(
  '200 of 5,000 fail: one alert, two causes, one pause and one retry',
  { timeout: 400_000 },
  async ({ group, onTestFinished }) => {
    const ports = [];
    for (const _ of range(4)) ports.push(await freePort());
    const add = async (env = {}) => {
      const replica = await group.add({
        setUp,
        env,
        metricsPort: ports[group.replicas.length],
        probeMs: 0,
        quiet: ['error', 'debug'],
      });
      await until(() => replica.last('state')?.master);
      return replica;
    };
    const old = [await add({ BROKEN: '1' }), await add({ BROKEN: '1' })];
    // A minute of the rules is a second here, but for the first scrape.
    const rules = RULES.replace(
      /for: (\d+)m/g,
      (_, minutes) => `for: ${Math.max(minutes, 10)}s`,
    ).replace('"billing"', `"${group.name}"`);
    const prometheus = await startPrometheus(rules, ports);
    onTestFinished(prometheus.stop);
    const alerts = async (query) =>
      (await prometheus.query(query)).map(
        ({ metric }) => `${metric.alertname} ${metric.zk_leader_handler}`,
      );

    const tick = new Date(Math.ceil(Date.now() / 1000) * 1000 + 3000);
    const time = `${tick.getUTCSeconds()} ${tick.getUTCMinutes()} ${tick.getUTCHours()} * * *`;
    const scheduleOf = () => ({ time, zone: 'UTC' });
    await seedSchedules(group, {
      handler: 'report',
      count: TENANTS,
      fromMs: +tick - 1,
      scheduleOf,
    });
    await seedSchedules(group, {
      handler: 'remind',
      count: REMINDERS,
      fromMs: +tick - 1,
      scheduleOf,
    });
    // The seed sends no command, so a new master has to read it.
    await cli(group, ['handover']);
    await until(async () => (await alerts('ALERTS{alertstate="firing"}')).length > 0, {
      timeoutMs: 120_000,
    });

    const { out, code } = await cli(group, ['status', '--check']);
    expect([code, out.split('\n').length <= 24]).toEqual([1, true]);
    expect(out).toMatch(
      new RegExp(
        `^Handler "report": ${BROKEN + 3} of ${TENANTS} schedules are failing.\\n\\nGroup`,
      ),
    );
    expect(out).toMatch(/^remind +waiting .* \d+, the oldest for \d+s$/m);
    const causes = [
      ...out.matchAll(/^(\w{7}) +report +(\d+) +(\w+) at .*\n  as in "report-\d+": tenant \d+/gm),
    ];
    expect(causes.map(([, , count, name]) => [Number(count), name])).toEqual([
      [BROKEN, 'TypeError'],
      [3, 'RangeError'],
    ]);

    expect((await cli(group, ['pause', '--handler', 'report'])).err).toMatch(
      new RegExp(`its ${TENANTS} schedules\\?.* There is no terminal`),
    );
    await cli(group, ['pause', '--handler', 'report', '--yes']);
    expect((await cli(group, ['status'])).out).toMatch(
      /^Handler "report": .* failing.\n.* is paused/,
    );
    for (const replica of old) {
      await add();
      await replica.run(({ app }) => app.close());
      replica.signalHost('SIGKILL');
    }
    const retry = ['retry', '--handler', 'report', '--cause', causes[0][1]];
    expect((await cli(group, retry)).err).toMatch(
      `Run ${BROKEN} ticks of ${BROKEN} schedules of "report" again?`,
    );
    expect((await cli(group, [...retry, '--yes'])).out).toBe(`${BROKEN} ticks will run again.\n`);
    await cli(group, ['resume', '--handler', 'report', '--yes']);
    expect(await cliJson(group, [...retry, '--yes'])).toEqual({
      action: 'retry',
      count: 0,
      refused: [],
      older: 0,
    });

    await until(() => group.all('reminded').length >= REMINDERS, { timeoutMs: 200_000 });
    const again = group.all('tried').filter(({ isFixed }) => isFixed);
    expect(again.map(({ job, tick: each }) => `${job} ${each}`).toSorted()).toEqual(
      range(BROKEN)
        .map((index) => `report-${25 * index} ${+tick}`)
        .toSorted(),
    );
    expect(new Set(group.all('reminded').map(({ job }) => job)).size).toBe(
      group.all('reminded').length,
    );
    expect(await alerts('max_over_time(ALERTS{alertstate="firing"}[1h])')).toEqual([
      'SchedulesFailing report',
    ]);
    const [waited] = await prometheus.query(
      'max(max_over_time(zk_leader_handler_oldest_wait_seconds{zk_leader_handler="remind"}[1h]))',
    );
    expect(Number(waited.value[1])).toBeGreaterThan(60 + 10);
    expect(await prometheus.query('{zk_leader_job!=""}')).toEqual([]);
    const listed = await cliJson(group, ['status', '--handler', 'report', '--state', 'failing']);
    expect(listed.jobs.map(({ name }) => name)).toEqual(['report-1', 'report-2', 'report-3']);
  },
);

test('each documented alert fires once for two replicas, and only when it has held for its time', () => {
  const group = { zk_leader_group: 'billing' };
  const [job, handler, task] = ['job', 'handler', 'task'].map((kind) => ({
    ...group,
    [`zk_leader_${kind}`]: 'Invoices.send',
  }));
  const cases = {
    NoMaster: ['has_master', group, '0x200', 1],
    MasterFlapping: ['master_changes_total', group, '0+2x200', 6],
    DailyJobHasNotSucceeded: ['job_last_success_seconds', job, '-90030x200', 60],
    JobFailing: ['job_failures', job, '1x200', 15],
    JobHeldUp: ['job_stuck', job, '1x200', 5],
    SchedulesFailing: ['handler_failing', handler, '200x200', 15],
    SchedulesHeldUp: ['handler_unowned', handler, '200x200', 5],
    HandlerLeftPaused: ['handler_paused', handler, '1x200', 120],
    RecordsUnreadable: ['troubles', group, '1x200', 15, { zk_leader_problem: 'unreadable' }],
    NamesInConflict: ['troubles', group, '1x200', 5, { zk_leader_problem: 'conflicting' }],
    TaskDown: ['task_idle_partitions', task, '1x200', 5],
    NoReplica: ['other', group, '1x200', 1],
  };
  const tests = Object.entries<any>(cases).map(
    ([alertname, [metric, labels, values, minutes, more]]) => ({
      interval: '1m',
      input_series: ['a', 'b'].map((instance) => {
        const pairs = Object.entries<string>({ ...labels, ...more, instance }).map(
          ([key, value]) => `${key}="${value}"`,
        );
        return { series: `zk_leader_${metric}{${pairs.join()}}`, values };
      }),
      alert_rule_test: [
        { alertname, eval_time: `${minutes - 1}m`, exp_alerts: [] },
        { alertname, eval_time: `${minutes}m`, exp_alerts: [{ exp_labels: labels }] },
      ],
    }),
  );
  expect(RULES.match(/(?<=alert: )\w+/g)!.toSorted()).toEqual(Object.keys(cases).toSorted());
  expect(testRules(RULES, tests)).toMatch('SUCCESS');
});
