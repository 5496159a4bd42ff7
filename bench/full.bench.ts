/** A full group on three servers, through a burst, a rolling deploy and a restart of each server. */
import { appendFileSync, mkdtempSync, readFileSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../scripts/wait';
import { startEnsemble, type ZooKeeperServer } from '../scripts/zookeeper';
import type { Group } from '../test/support/group';
import { seedSchedules } from '../test/support/seed';
import { figure, printTable } from './report';
import { type Suite, withGroup } from './suite';

const COUNT = 100_000;
const PERIOD_MS = 75_000;
/** Time enough to store the schedules and to boot the replicas. */
const LEAD_MS = 35_000;
/** A tick's time, a schedule's number and a newline. */
const LINE_BYTES = 21;

/** Runs in the app. Each start is a line in a file, which outlasts the replica. */
function setUp({ define, load }): void {
  const { openSync, writeSync } = load('node:fs');
  const file = openSync(process.env.STARTS, 'a');
  const options = { concurrency: 200, missed: 'all' };
  define('report', [load('nestjs-zk-leader').OnJob('report', options)], ({ job, scheduledAt }) => {
    writeSync(file, `${+scheduledAt} ${job.slice('report-'.length).padStart(6)}\n`);
  });
}

async function live(group: Group, servers: ZooKeeperServer[], file: string): Promise<string[][]> {
  const firstMs = Math.ceil((Date.now() + LEAD_MS) / PERIOD_MS) * PERIOD_MS;
  await sleep(firstMs - LEAD_MS - Date.now());
  const scheduleOf = (): object => ({ time: `every ${PERIOD_MS} ms`, zone: 'UTC' });
  await seedSchedules(group, { handler: 'report', count: COUNT, fromMs: firstMs - 1, scheduleOf });
  const replicas = await group.addMany(3);
  const upheavals: Record<string, () => Promise<void>> = {
    nothing: async () => {},
    'a rolling deploy': async () => {
      for (const old of replicas) {
        await group.add();
        old.signal('SIGTERM');
        await old.exited;
      }
    },
    'a kill and a restart of each server': async () => {
      for (const server of servers) await server.kill().then(() => server.start());
    },
  };

  const terms = (): number => group.all('role').filter(({ isLeader }) => isLeader).length;
  const untilStarted = (count: number): Promise<unknown> =>
    until(() => statSync(file).size >= count * LINE_BYTES, { timeoutMs: 4 * PERIOD_MS });
  const rows: string[][] = [];
  for (const [index, [name, upheaval]] of Object.entries(upheavals).entries()) {
    const [tick, termsBefore] = [firstMs + index * PERIOD_MS, terms()];
    const startsOf = (): string[] =>
      readFileSync(file, 'latin1')
        .split('\n')
        .filter((line) => line.startsWith(`${tick} `));
    await untilStarted((index + 0.1) * COUNT);
    await upheaval();
    await untilStarted((index + 1) * COUNT);
    const tookMs = Date.now() - tick;
    const starts = startsOf();
    const { size } = new Set(starts);
    rows.push([
      name,
      ...[tookMs, COUNT - size, starts.length - size, terms() - termsBefore].map(figure),
    ]);
  }
  return rows;
}

export const run: Suite = async () => {
  const servers = await startEnsemble();
  const folder = mkdtempSync(join(tmpdir(), 'zk-leader-'));
  const file = join(folder, 'starts');
  appendFileSync(file, '');
  process.env.STARTS = file;
  try {
    const connect = servers.map((server) => server.connect).join();
    const rows = await withGroup(connect, { setUp, probeMs: 0, shutdownHooks: true }, (group) =>
      live(group, servers, file),
    );
    printTable(
      'A tick of 100,000 schedules on three servers',
      ['in mid-burst', 'the last starts (ms)', 'lost', 'doubled', 'new terms'],
      rows,
    );
  } finally {
    for (const server of servers) server.dispose();
    rmSync(folder, { recursive: true });
  }
};
