/** Reading and moving the schedules of a full group. */
import { execFileSync } from 'node:child_process';
import { closeSync, mkdtempSync, openSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ROOT } from '../test/support/paths';
import { peakMb } from '../test/support/process-usage';
import { seedSchedules } from '../test/support/seed';
import { figure, median, printTable } from './report';
import { withLargeGroup, YEARLY } from './schedules';
import type { Suite } from './suite';

const FULL = 100_000;
const LISTS = {
  'by prefix': { prefix: 'report-4242' },
  'a page of a handler': { handler: 'report', limit: 100, after: 'report-5' },
  'by a state that none has': { state: 'failing' },
};

/** Runs in the app. */
async function timeGets({ jobs }, count: number): Promise<number[]> {
  const timesMs: number[] = [];
  while (timesMs.length < 1000) {
    const fromMs = performance.now();
    await jobs.get(`report-${Math.floor(Math.random() * count)}`);
    timesMs.push(performance.now() - fromMs);
  }
  return timesMs;
}

/** Runs in the app. Each call comes in a turn of its own, as requests do. Gives the longest. */
async function timeLists({ jobs, sleep }, { options, callers }): Promise<number> {
  const calls: Promise<number>[] = [];
  while (calls.length < callers) {
    const fromMs = performance.now();
    calls.push(jobs.list(options).then(() => performance.now() - fromMs));
    await sleep(0);
  }
  return Math.max(...(await Promise.all(calls)));
}

function timeCommand(
  args: string[],
  { connect, name },
  output: number | 'ignore' = 'ignore',
): number {
  const fromMs = performance.now();
  const command = [join(ROOT, 'dist/cli/main.js'), ...args, '--connect', connect, '--name', name];
  execFileSync(process.execPath, command, { stdio: ['ignore', output, 'inherit'] });
  return performance.now() - fromMs;
}

export const run: Suite = async ({ server, trials }) => {
  const rows: string[][] = [];
  const note = (name: string, ...values: number[]): number =>
    rows.push([name, values.map(figure).join('; ')]);
  const folder = mkdtempSync(join(tmpdir(), 'bench-'));
  const path = join(folder, 'backup.jsonl');

  await withLargeGroup(server.connect, { probeMs: 0 }, async (group) => {
    const scheduleOf = (): object => ({ time: YEARLY, zone: 'UTC' });
    await seedSchedules(group, { handler: 'report', count: FULL, fromMs: Date.now(), scheduleOf });
    await group.addMany(1, { handlers: [{ name: 'report' }] });
    const [web] = await group.addMany(1);
    await web!.run(timeLists, { options: { limit: 1 }, callers: 1 });
    const before = await server.metric('zk_packets_received');
    const getsMs = await web!.run(timeGets, FULL);
    note(
      '`get` (ms); its requests',
      median(getsMs),
      ((await server.metric('zk_packets_received')) - before) / getsMs.length,
    );
    for (const [name, options] of Object.entries(LISTS)) {
      const timesMs: number[][] = [[], []];
      for (let trial = 0; trial < Math.ceil(trials / 4); trial++) {
        for (const [index, callers] of [1, 50].entries())
          timesMs[index]!.push(await web!.run(timeLists, { options, callers }));
      }
      note(`\`list\`, ${name}: one call; 50 at once (ms)`, ...timesMs.map(median));
    }
    note("that app's peak memory (MB)", peakMb(web!.child.pid));
    note(
      '`list` of all (ms); the peak memory then (MB)',
      await web!.run(timeLists, { options: {}, callers: 1 }),
      peakMb(web!.child.pid),
    );
    const file = openSync(path, 'w');
    note(
      '`export` (ms); its file (MB)',
      timeCommand(['export'], group, file),
      statSync(path).size / 1e6,
    );
    closeSync(file);
  });
  await withLargeGroup(server.connect, {}, async (group) => {
    note(
      '`import` into an empty group; again (ms)',
      ...[1, 2].map(() => timeCommand(['import', path], group)),
    );
  });
  rmSync(folder, { recursive: true });
  printTable('Beside 100,000 stored schedules', ['measure', 'result'], rows);
};
