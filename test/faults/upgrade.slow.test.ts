/** Work that is under way while one release takes over from another. */
import { execFile } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { describe } from 'vitest';
import { cli } from '../operate/cli';
import { Group } from '../support/group';
import { buildReleased } from '../support/released';
import { test, until } from '../support/test';

const libraries = { '0.2.0': buildReleased('0.2.0'), '0.3.0': buildReleased('0.3.0') };

/** Runs in the app. A run's `data` says what its first attempt does. */
function setUp({ define, OnJob, report, load, sleep }) {
  const { library = 'nestjs-zk-leader' } = JSON.parse(process.argv[2]);
  const work = async ({ job, scheduledAt, attempt, data, checkpoint, lastCheckpoint }) => {
    report('run', { job, tick: +scheduledAt, attempt, data, lastCheckpoint });
    if (data === 'slow') await sleep(150);
    if (attempt > 1) return;
    await checkpoint('half');
    if (data === 'fails') throw new Error('on purpose');
    if (data === 'postpones') throw new (load(library).RetryAfterError)(2500);
  };
  const backoff = library.includes('fcef96f') ? {} : { backoff: { firstMs: 2500 } };
  define('work', [OnJob('work', { retries: 1, concurrency: 2, ...backoff })], (run) => work(run));
  define('held', [OnJob('held')], (run) => work(run));
}

/** Runs in the app. It leaves each kind of work under way, with names that begin with `prefix`. */
async function beginWork({ jobs }, { prefix, kinds }) {
  const store = (name, data, handler = 'work') =>
    jobs.schedule(prefix + name, { handler, at: new Date(), data });
  for (const kind of kinds) await store(kind, kind);
  await jobs.schedule(`${prefix}paused`, { handler: 'work', cron: '0 0 1 1 *', data: 'plain' });
  await jobs.pause(`${prefix}paused`);
  if (kinds.includes('postpones')) await store('held', 'plain', 'held');
  await Promise.all(Array.from({ length: 30 }, (_, index) => store(`backlog ${index}`, 'slow')));
  await jobs.trigger(`${prefix}paused`, { data: 'fails' });
  await jobs.trigger(`${prefix}fails`, { data: 'triggered' });
}

/** Waits until each schedule's work has ended, and holds that each attempt was made once. */
async function expectAllDoneOnce(replica, runsOf, expect, count) {
  const list = () => replica.run(({ jobs }) => jobs.list());
  const isDone = ({ lastRun, running, waitingTriggers }) =>
    lastRun?.outcome === 'succeeded' && !running && waitingTriggers.length === 0;
  await until(async () => (await list()).every(isDone));
  const [jobs, runs] = [await list(), runsOf()];
  expect(jobs).toHaveLength(count);
  const keys = runs.map(({ job, tick, attempt }) => `${job} ${tick} ${attempt}`);
  expect(keys).toEqual([...new Set(keys)]);
  for (const { name, paused } of jobs) {
    const own = runs
      .filter(({ job }) => job === name)
      .map(({ data, attempt }) => `${data} ${attempt}`);
    const expected = {
      fails: ['fails 1', 'fails 2', 'triggered 1'],
      postpones: ['postpones 1', 'postpones 2'],
      paused: ['fails 1', 'fails 2'],
      held: ['plain 1'],
    }[name.split(':')[1]] ?? ['slow 1'];
    expect([name, paused, own]).toEqual([name, name.endsWith('paused'), expected]);
  }
  expect(
    runs.filter(({ attempt, lastCheckpoint }) => attempt > 1 && lastCheckpoint !== 'half'),
  ).toEqual([]);
}

describe.runIf(libraries['0.3.0']).concurrent('work that is under way', () => {
  const config = { setUp, shutdownHooks: true, probeMs: 0 };
  const kinds = ['fails', 'postpones'];

  test('outlasts a rolling deploy from 0.3.0, and its rollback', async ({ group, expect }) => {
    const library = libraries['0.3.0'];
    let [last] = await group.addMany(1, { ...config, library });
    await last.run(({ jobs }) => jobs.pause({ handler: 'held' }));
    for (const own of [{}, { library }]) {
      const [next] = await group.addMany(1, { ...config, ...own });
      // Each release edits records that the other owns.
      for (const caller of [last, next])
        await caller.run(beginWork, { prefix: `${caller.id} beside ${last.id}:`, kinds });
      last.signal('SIGTERM');
      await last.exited;
      await until(() => next.all('run').length >= 5);
      last = next;
    }
    expect(group.all('run').filter(({ job }) => job.endsWith('held'))).toEqual([]);
    await last.run(({ jobs }) => jobs.resume({ handler: 'held' }));
    await expectAllDoneOnce(last, () => group.all('run'), expect, 4 * 34);
    expect(group.replicas.flatMap(({ logs }) => logs).join('\n')).not.toMatch(
      /unreadable|newer format|missed/,
    );
  });

  test('goes on from the znodes of 0.2.0', async ({ group, expect }) => {
    const [old] = await group.addMany(1, { ...config, library: libraries['0.2.0'] });
    await old.run(beginWork, { prefix: 'old:', kinds: ['fails'] });
    old.signal('SIGTERM');
    await old.exited;
    const [fresh] = await group.addMany(1, config);
    await expectAllDoneOnce(fresh, () => group.all('run'), expect, 32);
  });

  test('goes on from a backup of 0.3.0', async ({ group, expect, onTestFinished }) => {
    const library = libraries['0.3.0'];
    const [old] = await group.addMany(1, { ...config, library });
    await old.run(beginWork, { prefix: 'old:', kinds });
    old.signal('SIGTERM');
    await old.exited;

    const other = new Group(group.connect);
    const file = join(tmpdir(), `${other.name}.jsonl`);
    onTestFinished(() => other.dispose().then(() => rmSync(file)));
    const args = [
      join(library, 'cli/main.js'),
      'export',
      '-c',
      group.connect,
      '--name',
      group.name,
    ];
    writeFileSync(file, (await promisify(execFile)(process.execPath, args)).stdout);
    expect((await cli(other, ['import', file])).code).toBe(0);
    const [fresh] = await other.addMany(1, config);
    await expectAllDoneOnce(fresh, () => [...group.all('run'), ...other.all('run')], expect, 34);
  });
});
