/** What a crash leaves behind. */
import { spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test, until } from '../support/test';

const COUNT = 5000;

/** Runs in the app. Each run notes its return in a file, and the 4,000th kills the process. */
function setUp({ define, OnJob, load }) {
  const { RETURNS, HANDLERS } = process.env;
  let count = 0;
  const handle = ({ job }) => {
    if (++count > 4000) process.kill(process.pid, 'SIGKILL');
    load('node:fs').appendFileSync(RETURNS, `${job}\n`);
  };
  Object.assign(globalThis, { handle });
  for (let index = 0; index < Number(HANDLERS); index++)
    define(`handler${index}`, [OnJob(`handler${index}`)], (run) => handle(run));
}

/** Runs in the app. With no handlers, it declares the jobs. */
async function addAll({ jobs }, { count, handlers, atMs }) {
  const at = new Date(atMs);
  const add = (_, index) =>
    handlers === 0
      ? jobs.add(`job${index}`, at, (globalThis as any).handle)
      : jobs.schedule(`job${index}`, { handler: `handler${index % handlers}`, at });
  await Promise.all(Array.from({ length: count }, add));
}

test.for([
  { what: 'schedules of one handler', handlers: 1, bound: 10 },
  { what: 'schedules of twenty handlers', handlers: 20, bound: 200 },
  { what: 'declared jobs', handlers: 0, bound: 1000 },
])(
  'kill -9 in a burst of $what loses the outcomes of $bound at most',
  async ({ handlers, bound }, { group, expect, onTestFinished }) => {
    const folder = mkdtempSync(join(tmpdir(), 'zk-leader-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const env = { RETURNS: join(folder, 'returns'), HANDLERS: String(handlers) };
    const [master] = await group.addMany(1, { setUp, env, probeMs: 0 });
    const [observer] = await group.addMany(1);
    await master.run(addAll, { count: COUNT, handlers, atMs: Date.now() + 5000 });
    await master.exited;

    const returned = readFileSync(env.RETURNS, 'utf8').trim().split('\n');
    const recorded = new Set(
      await observer.run(async ({ jobs }) =>
        (await jobs.list()).flatMap((job) =>
          job.lastRun?.outcome === 'succeeded' ? job.name : [],
        ),
      ),
    );
    expect(returned).toHaveLength(4000);
    expect(returned.filter((name) => !recorded.has(name)).length).toBeLessThanOrEqual(bound);
  },
);

const AS_PID_1 = ['unshare', '--pid', '--fork', '--kill-child'];

test.runIf(spawnSync(AS_PID_1[0], [...AS_PID_1.slice(1), 'true']).status === 0)(
  'an app that crashes as PID 1, far from ZooKeeper, has freed its locks when it is gone',
  async ({ group, expect }) => {
    const replica = await group.add({ wrapper: AS_PID_1, linked: { delayMs: 30 } });
    await group.master();
    expect(await replica.run(() => process.pid)).toBe(1);
    replica.post(({ locks, hold }) => locks.withLock('lock', (lock) => hold('lock', lock)));
    await until(() => replica.last('start'));
    replica.post(() => void setImmediate(() => JSON.parse('{')));
    await replica.exited;

    const inspector = group.inspector();
    const left = ['locks/lock', 'members'].map((path) =>
      inspector.children(`${group.root}/${path}`),
    );
    expect(await Promise.all(left)).toEqual([[], []]);
  },
);
