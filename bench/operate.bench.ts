/** How fast the command line and the status page answer, and what open pages cost ZooKeeper. */
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Browser, Page } from 'playwright-core';
import { resolveSettings } from '#lib/options';
import { processLauncher } from '#lib/link/process-launcher';
import { defineJob } from '#lib/jobs/define-job';
import type { Job } from '#lib/jobs/job';
import { Replica } from '#lib/replica';
import { systemClock } from '#lib/support/clock';
import { socketClient } from '#lib/zookeeper/choose-client';
import { until } from '../scripts/wait';
import { freePort, type ZooKeeperServer } from '../scripts/zookeeper';
import { launchChromium } from '../test/operate/chromium';
import { cli } from '../test/operate/cli';
import { startWebApp } from '../test/operate/web-app';
import { Group } from '../test/support/group';
import { Link } from '../test/support/link';
import { seedHistories } from '../test/support/seed';
import { figure, medianAndWorst, printTable, timesOf } from './report';
import type { Bench, Suite } from './suite';

type Row = (string | number)[];

const WINDOW_MS = 6000;

export const run: Suite = async (bench) => {
  const header = ['case', 'median / worst, ms'];
  printTable('The command line, from its start to its exit', header, [
    await timeStatus(bench, { jobs: 10, members: 3 }),
    await timeStatus(bench, { jobs: 1000, members: 50 }),
    await timeGivingUp(bench.server),
  ]);

  const browser = await launchChromium();
  try {
    printTable('The status page, in Chromium', header, [
      ...(await timePage(bench, browser, 10)),
      ...(await timePage(bench, browser, 10_000)),
    ]);
    await countRequests(bench.server, browser);
  } finally {
    await browser.close();
  }
};

function rowOf(name: string, timesMs: number[]): Row {
  return [name, medianAndWorst(timesMs)];
}

async function runStatus(group: object, exitCode: number, expected: string): Promise<void> {
  const { code, out, err } = await cli(group, ['status']);
  if (code !== exitCode || !(out + err).includes(expected)) throw new Error(`status: ${out}${err}`);
}

/** Nightly jobs, each at a minute of its own, some hours from now. */
function nightly(index: number): string {
  return `${index % 60} ${(new Date().getHours() + 2 + (Math.floor(index / 60) % 20)) % 24} * * *`;
}

/** Members with a keeper and a session each, but without Nest: fifty apps would take minutes. */
async function timeStatus(
  { server, trials }: Bench,
  size: { jobs: number; members: number },
): Promise<Row> {
  const group = new Group(server.connect);
  const jobs = Array.from({ length: size.jobs }, (_, index) =>
    defineJob('bench', nightly(index), { name: `job-${index}` }, () => {}),
  );
  await seedHistories(group, { name: 'job', cron: nightly, copies: size.jobs });
  const members: Replica[] = [];
  try {
    while (members.length < size.members) members.push(await join(group, jobs, members.length));
    await until(() => members[0]!.link.view.master);
    const timesMs = await timesOf(trials, () => runStatus(group, 0, `${size.members - 1}. `));
    return rowOf(`status: ${figure(size.jobs)} jobs, ${size.members} members`, timesMs);
  } finally {
    await Promise.all([group.dispose(), ...members.map((member) => member.close(0))]);
  }
}

async function join({ name, connect }: Group, jobs: Job[], index: number): Promise<Replica> {
  const { aroundRun: _aroundRun, ...settings } = resolveSettings(
    { name, connect, id: `member-${index}` },
    {},
  );
  const quiet = (): void => {};
  const log = { debug: quiet, log: quiet, warn: quiet, error: console.error };
  const replica = new Replica(
    settings,
    {
      launcher: processLauncher(settings),
      connector: socketClient(settings).connector,
      clock: systemClock,
      random: Math.random,
    },
    log,
  );
  for (const job of jobs) replica.jobs.add(job);
  replica.leadership.join();
  replica.open();
  replica.start();
  await until(() => replica.link.view.queue.length > index);
  return replica;
}

async function timeGivingUp(server: ZooKeeperServer): Promise<Row> {
  const link = await new Link(server.port).open();
  link.silence();
  const servers = [link.connect, `127.0.0.1:${await freePort()}`];
  const timesMs = await timesOf(servers.length, (trial) =>
    runStatus({ connect: servers[trial], name: 'any' }, 3, 'unreachable'),
  );
  link.close();
  return rowOf('giving up: a silent server, a closed port', timesMs);
}

async function openPage(browser: Browser, url: string): Promise<Page> {
  const page = await browser.newPage();
  await page.goto(url);
  await page.locator('.job').first().waitFor();
  return page;
}

/** Runs in the page, and ends with the frame in which the first such element has the text. */
async function untilShown([selector, text]: string[]): Promise<void> {
  const { document, requestAnimationFrame } = globalThis as any;
  while (document.querySelector(selector)?.textContent !== text) {
    await new Promise((resolve) => requestAnimationFrame(resolve));
  }
}

async function timePage(
  { server, trials }: Bench,
  browser: Browser,
  count: number,
): Promise<Row[]> {
  const group = new Group(server.connect, { probeMs: 0 });
  await seedHistories(group, { name: 'job', cron: nightly, copies: count });
  await group.addMany(1);
  // It does not compete, so that the page is never served by the replica that knows first.
  const { app, url } = await startWebApp(group, { zk: { autoJoin: false } });
  try {
    const page = await browser.newPage();
    const load = (): Promise<unknown> =>
      page.goto(url).then(() => page.evaluate(untilShown, ['button.name', 'job-0']));
    const firstMs = await timesOf(1, load);
    const loadsMs = await timesOf(trials, load);
    const searchesMs = await timesOf(trials, async (trial) => {
      const name = `job-${count - 1 - (trial % 2)}`;
      await page.fill('#search', name);
      await page.evaluate(untilShown, ['button.name', name]);
    });
    const delays = monitorEventLoopDelay({ resolution: 1 });
    delays.enable();
    await sleep(WINDOW_MS);
    delays.disable();

    const failoversMs: number[] = [];
    while (failoversMs.length < trials) {
      const master = await group.master();
      const [next] = await group.addMany(1);
      await page.locator('#queue .member').getByText(next!.id, { exact: true }).waitFor();
      const shown = page
        .evaluate(untilShown, ['.master-id', next!.id])
        .then(() => systemClock.monoMs());
      master.signal('SIGKILL');
      const [shownAtMs] = await Promise.all([shown, until(() => next!.isLeader), master.exited]);
      failoversMs.push(shownAtMs - next!.last('role').at);
    }
    await page.close();
    const size = `${figure(count)} jobs`;
    return [
      [`${size}: the replica's first page`, figure(firstMs[0]!)],
      rowOf(`${size}: a later page`, loadsMs),
      rowOf(`${size}: a search`, searchesMs),
      rowOf(`${size}: from a new master's first moment until the page names it`, failoversMs),
      [`${size}: the longest delay of the app's event loop`, figure(delays.max / 1e6)],
    ];
  } finally {
    await app.close();
    await group.dispose();
  }
}

async function countRequests(server: ZooKeeperServer, browser: Browser): Promise<void> {
  const group = new Group(server.connect);
  await group.addMany(1, { jobs: [{ name: 'job', copies: 10 }], probeMs: 0 });
  const link = await new Link(server.port).open();
  const { app, url } = await startWebApp(group, { zk: { connect: link.connect, autoJoin: false } });
  const pages: Page[] = [];
  const rates: number[] = [];
  const counts = [0, 1, 10];
  for (const count of counts) {
    while (pages.length < count) pages.push(await openPage(browser, url));
    await sleep(1000);
    link.requests = [];
    await sleep(WINDOW_MS);
    rates.push(link.requests.length / (WINDOW_MS / 1000));
  }
  await app.close();
  await group.dispose();
  link.close();

  printTable(
    'Requests to ZooKeeper by the replica that serves the page, with 10 jobs that run every second',
    ['open pages', 'requests a second'],
    counts.map((count, index) => [count, figure(rates[index]!)]),
  );
}
