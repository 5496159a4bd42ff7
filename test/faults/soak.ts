/** Wears one replica with renewals, runs, schedules, tasks, locks and expired sessions, and looks at what it holds. */
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../scripts/wait';
import { openFiles, privateMb } from '../support/process-usage';

/** Runs in the app: two callers take locks of ever new names, and schedules are stored, run and removed. */
function startChurn({ jobs, locks, sleep }, jobCount) {
  const churn: any = ((globalThis as any).churn = { locks: 0, schedules: 0, busy: 0 });
  const keep = async (kind, step) => {
    for (;;) {
      await sleep(10);
      if (churn.isHeld) continue;
      churn.busy++;
      // An expired session fails some, and what those leave is put right by the repeat.
      while (
        !(await step(churn[kind]).then(
          () => true,
          () => sleep(10, false),
        ))
      );
      churn[kind]++;
      churn.busy--;
    }
  };
  const lock = (count) => locks.withLock(`lock-${count}`, () => {});
  void keep('locks', (count) => Promise.all([lock(count), lock(count)]));
  void keep('schedules', async (count) => {
    const name = `stored-${count % Math.ceil(jobCount / 10)}`;
    await jobs.schedule(name, { handler: 'stored', everyMs: 1000, data: 'x'.repeat(200) });
    await (await jobs.trigger(name)).ended({ signal: AbortSignal.timeout(3000) });
    await jobs.unschedule(name);
    await jobs.schedule(name, { handler: 'stored', everyMs: 1000 });
  });
}

/** Has the churn stop or go on, and gives its counts. */
function holdChurn(replica, isHeld) {
  const hold = (_, value) => Object.assign((globalThis as any).churn, { isHeld: value });
  return until(async () => {
    const churn = await replica.run(hold, isHeld);
    return (!isHeld || churn.busy === 0) && churn;
  });
}

/** `group` must be alone on `server`. Gives one sample after each of the equal rounds. */
export async function soak(group, server, { rounds, renewals, runs, expiries, jobs }) {
  const replica = await group.add({
    linked: true,
    probeMs: 0,
    execArgv: ['--expose-gc'],
    // Renewed as fast as the server can write. Spread jobs run whether or not such a lease lapses.
    unchecked: { leaseMs: 8, patienceMs: 3000 },
    jobs: [
      { name: 'job', copies: jobs, timed: true, options: { placement: 'spread', missed: 'all' } },
    ],
    handlers: [{ name: 'stored', options: { placement: 'spread' } }],
    tasks: [{ name: 'task', partitions: 8 }],
  });
  await replica.run(startChurn, jobs);
  const inspector = group.inspector();
  const done = async () => ({
    renewals: (await inspector.stat(`${group.root}/lease`))?.version ?? 0,
    runs: replica.all('tick').length * jobs,
  });
  const keeper = replica.keeperPid();
  /** Several looks, since a run in flight holds memory, and a watch that has fired is not counted. */
  const steady = async (look, pick = Math.min) => {
    const values = [];
    while (values.length < 10) values.push(await sleep(30).then(look));
    return pick(...values);
  };

  const samples = [];
  for (let round = 1; round <= rounds; round++) {
    for (let count = 0; count < expiries / rounds; count++) await replica.expireSession(inspector);
    const before = await holdChurn(replica, false);
    const isDone = async () => {
      const counts = await sleep(200).then(done);
      return (
        counts.renewals >= (renewals * round) / rounds && counts.runs >= (runs * round) / rounds
      );
    };
    await until(isDone, { timeoutMs: 600_000 });
    await until(async () => (await holdChurn(replica, false)).schedules > before.schedules);
    const { locks, schedules } = await holdChurn(replica, true);
    await until(async () => (await inspector.stat(`${group.root}/locks`)).childCount === 0);
    const app = () =>
      replica.run(({ leader }) => {
        globalThis.gc();
        const emitters = [leader.replica.link, leader.replica.leadership, process];
        const listeners = emitters.flatMap((each) =>
          each.eventNames().flatMap((name) => each.listeners(name)),
        );
        return { heapMb: process.memoryUsage().heapUsed / 2 ** 20, listeners: listeners.length };
      });
    samples.push({
      ...(await done()),
      locks,
      schedules,
      expiries: replica.logs.filter((line) => line.includes('the session has expired')).length,
      appHeapMb: await steady(async () => (await app()).heapMb),
      keeperMb: await steady(() => privateMb(keeper)),
      listeners: (await app()).listeners,
      appFiles: await steady(() => openFiles(replica.child.pid)),
      keeperFiles: await steady(() => openFiles(keeper)),
      watches: await steady(() => server.metric('zk_watch_count'), Math.max),
      // The log of commands grows until it has its length.
      znodes: await steady(
        async () =>
          (await server.metric('zk_znode_count')) -
          (await inspector.stat(`${group.root}/commands`)).childCount,
      ),
    });
    await holdChurn(replica, false);
  }
  return samples;
}
