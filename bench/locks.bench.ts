/** Locks beside Curator's `InterProcessMutex`, both warmed up and with default settings. */
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { Agent, get } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../scripts/wait';
import { Link } from '../test/support/link';
import { compileCurator, installPeers } from './peers/install';
import { PrintingProcess } from './peers/printing-process';
import { figure, median, printTable } from './report';
import { type Suite, withGroup } from './suite';

/** Curator's rate stops rising after about this long. */
const WARM_UP_MS = 12_000;
const COUNTED_MS = 3000;

export interface Load {
  readonly processes: number;
  readonly callers: number;
  readonly names: 'new' | 'same';
}

const LOADS: Record<string, Load> = {
  'a free lock with a new name': { processes: 1, callers: 1, names: 'new' },
  'three processes at one lock, with one caller each': { processes: 3, callers: 1, names: 'same' },
  'with ten callers each': { processes: 3, callers: 10, names: 'same' },
};

/** `count` gives the turns so far, in twenties. */
async function rateOf(count: () => number, warmUpMs: number): Promise<number> {
  await sleep(warmUpMs);
  const [before, fromMs] = [count(), performance.now()];
  await sleep(COUNTED_MS);
  return (20_000 * (count() - before)) / (performance.now() - fromMs);
}

/** Runs in the app. */
function takeTurns({ locks, report }, { callers, names }: Load): void {
  let turns = 0;
  const call = async (): Promise<void> => {
    for (;;) {
      await locks.withLock(names === 'new' ? `invoice:${turns}` : 'lock', () => {});
      if (++turns % 20 === 0) report('turns');
    }
  };
  for (let caller = 0; caller < callers; caller++) void call();
}

export function ourRate(
  connect: string,
  load: Load,
  warmUpMs = WARM_UP_MS,
  config = {},
): Promise<number> {
  return withGroup(connect, { probeMs: 0, ...config }, async (group) => {
    for (const replica of await group.addMany(load.processes)) replica.post(takeTurns, load);
    return rateOf(() => group.all('turns').length, warmUpMs);
  });
}

export function curatorRate(connect: string, load: Load, warmUpMs = WARM_UP_MS): Promise<number> {
  const command = ['java', '-cp', compileCurator('CuratorLocker'), 'CuratorLocker'];
  command.push(connect, `/curator/${randomUUID()}`, String(load.callers), load.names);
  const peers = Array.from({ length: load.processes }, () => new PrintingProcess(command));
  const count = (): number => peers.reduce((sum, peer) => sum + peer.count('turns'), 0);
  return rateOf(count, warmUpMs).finally(() => peers.forEach((peer) => peer.kill()));
}

/** The callers arrive at a lock that is held, a millisecond apart on each replica, and so mingle. */
export function longLine(connect: string): Promise<string[]> {
  return withGroup(connect, { probeMs: 0, linked: true }, async (group) => {
    const replicas = await group.addMany(3);
    await replicas[0]!.run(
      (scope) =>
        new Promise((held) =>
          scope.locks.withLock('lock', () => new Promise((end) => held(void (scope.end = end)))),
        ),
    );
    const terms = group.all('role').length;
    const queueUp = async ({ locks, report, sleep: wait }, count): Promise<void> => {
      const calls: Promise<void>[] = [];
      while (calls.push(locks.withLock('lock', () => {})) < count) await wait(1);
      void Promise.all(calls).then(() => report('served'));
    };
    await Promise.all(replicas.map((replica, index) => replica.run(queueUp, index ? 1000 : 999)));
    await sleep(500);
    for (const { link } of replicas) link.reset();
    await sleep(2000);
    const fromMs = performance.now();
    await replicas[0]!.run(({ end }) => end());
    await until(() => group.all('served').length === 3);
    const bytes = replicas.reduce((sum, { link }) => sum + link.bytesRead, 0);
    const rate = 2_999_000 / (performance.now() - fromMs);
    return [figure(bytes / 1e6), String(group.all('role').length - terms), figure(rate)];
  });
}

/** Runs in the app: a Nest app on Express. Gives its port. */
async function serve({ locks, load }): Promise<number> {
  const { Controller, Get, Module, Param } = load('@nestjs/common');
  class Routes {
    plain(): string {
      return 'done';
    }
    locked(tenant: string): Promise<string> {
      return locks.withLock(`tenant:${tenant}`, () => 'done');
    }
  }
  for (const name of ['plain', 'locked']) {
    Get(`${name}/:tenant`)(Routes, name, Object.getOwnPropertyDescriptor(Routes.prototype, name));
    Param('tenant')(Routes.prototype, name, 0);
  }
  Controller()(Routes);
  class Web {}
  Module({ controllers: [Routes] })(Web);
  const app = await load('@nestjs/core').NestFactory.create(Web, { logger: false });
  return (await app.listen(0, '127.0.0.1')).address().port;
}

/** The median time of a request, and the requests a second. */
async function request(port: number, route: string, clients: number): Promise<number[]> {
  const agent = new Agent({ keepAlive: true });
  const fromMs = performance.now() + COUNTED_MS;
  const timesMs: number[] = [];
  let count = 0;
  const client = async (): Promise<void> => {
    for (let atMs = performance.now(); atMs < fromMs + COUNTED_MS; atMs = performance.now()) {
      const path = `/${route}/${count++ % 5000}`;
      const [response] = await once(get({ host: '127.0.0.1', port, path, agent }), 'response');
      await once(response.resume(), 'end');
      if (response.statusCode !== 200) throw new Error(`${path} gave ${response.statusCode}.`);
      if (atMs >= fromMs) timesMs.push(performance.now() - atMs);
    }
  };
  await Promise.all(Array.from({ length: clients }, client));
  agent.destroy();
  return [median(timesMs), (1000 * timesMs.length) / COUNTED_MS];
}

export function aroundRequests(connect: string): Promise<string[][]> {
  return withGroup(connect, { probeMs: 0 }, async (group) => {
    const port = await (await group.add()).run(serve);
    const rows: string[][] = [];
    for (const clients of [50, 1]) {
      const [plain, locked] = [
        await request(port, 'plain', clients),
        await request(port, 'locked', clients),
      ];
      rows.push([String(clients), ...[plain, locked].map((each) => each.map(figure).join('; '))]);
    }
    return rows;
  });
}

export const run: Suite = async ({ server: { connect } }) => {
  await installPeers();
  const link = await new Link(Number(connect.split(':')[1])).open();
  link.delayMs = 2;
  // A server that is in use has compiled its code.
  await ourRate(connect, { processes: 2, callers: 10, names: 'same' }, 5000);
  const rows: string[][] = [];
  for (const [way, address, warmUpMs] of [
    ['loopback', connect, WARM_UP_MS],
    ['2 ms', link.connect, WARM_UP_MS / 2],
  ] as const) {
    for (const [name, load] of Object.entries(LOADS)) {
      const [ours, theirs] = [
        await ourRate(address, load, warmUpMs),
        await curatorRate(address, load, warmUpMs),
      ];
      rows.push([name, way, figure(ours), figure(theirs), (ours / theirs).toFixed(2)]);
    }
  }
  link.close();
  printTable(
    'Locks, taken and released in a second',
    ['load', 'link', 'ours', 'Curator', 'ours over Curator'],
    rows,
  );
  printTable(
    '3 × 1,000 callers at one lock, and a reconnect of each replica',
    ['read (MB)', 'changes of role', 'turns a second'],
    [await longLine(connect)],
  );
  printTable(
    'A lock for each tenant around an HTTP request: median (ms); requests a second',
    ['clients', 'without', 'with'],
    await aroundRequests(connect),
  );
};
