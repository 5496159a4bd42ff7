/** Looking at a full group in which one schedule of 25 has failed, and mending it. */
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { PrometheusExporter, PrometheusSerializer } from '@opentelemetry/exporter-prometheus';
import { MeterProvider } from '@opentelemetry/sdk-metrics';
import { ZkLeaderHealthIndicator, ZkLeaderHealthModule } from 'nestjs-zk-leader/health';
import { ZkLeaderMetricsModule } from 'nestjs-zk-leader/metrics';
import { until } from '../scripts/wait';
import { launchChromium } from '../test/operate/chromium';
import { cli } from '../test/operate/cli';
import { startWebApp } from '../test/operate/web-app';
import type { Group } from '../test/support/group';
import { seedSchedules } from '../test/support/seed';
import { figure, medianAndWorst, printTable, timesOf } from './report';
import { withLargeGroup, YEARLY } from './schedules';
import type { Suite } from './suite';

const FULL = 100_000;
const FAILED = 4000;
const SCRAPE_EVERY_MS = 5000;

/** A replica with no handler, which serves the page, the health check and the metrics. */
async function startWatcher(group: Group) {
  const reader = new PrometheusExporter({ preventServerStart: true });
  const meterProvider = new MeterProvider({ readers: [reader] });
  const imports = [ZkLeaderHealthModule, ZkLeaderMetricsModule.forRoot({ meterProvider })];
  const web = await startWebApp(group, { imports, zk: { autoJoin: false } });
  const scrape = async (): Promise<string> =>
    new PrometheusSerializer().serialize((await reader.collect()).resourceMetrics);
  return { ...web, scrape, health: web.app.get(ZkLeaderHealthIndicator) };
}

export const run: Suite = async ({ server, trials }) => {
  const rows: string[][] = [];
  const browser = await launchChromium();
  await withLargeGroup(server.connect, { probeMs: 0 }, async (group) => {
    const scheduleOf = (): object => ({ time: YEARLY, zone: 'UTC' });
    const seed = { handler: 'report', fromMs: Date.now(), scheduleOf };
    await seedSchedules(group, { ...seed, count: FULL - FAILED });
    await seedSchedules(group, { ...seed, count: FAILED, prefix: 'broken', error: 'no ledger' });
    const [master] = await group.addMany(1, { handlers: [{ name: 'report', timed: FAILED }] });
    await until(() => master!.run(({ jobs }) => !jobs.replica.jobs.stored.catalog.isScanning));
    const time = async (
      name: string,
      count: number,
      action: () => Promise<unknown>,
    ): Promise<unknown> =>
      rows.push([
        name,
        count > 1
          ? medianAndWorst(await timesOf(count, action))
          : figure((await timesOf(1, action))[0]!),
      ]);
    let printed = '';
    const command =
      (...args: string[]) =>
      async (): Promise<void> => {
        const { code, out, err } = await cli(group, args);
        if (code !== 0) throw new Error(err);
        printed = out;
      };
    await time('`status`', trials, command('status'));
    rows.push(['its lines', String(printed.trimEnd().split('\n').length)]);

    const { app, url, scrape, health } = await startWatcher(group);
    const delays = monitorEventLoopDelay({ resolution: 1 });
    const page = await browser.newPage();
    delays.enable();
    const load = (selector: string) => async (): Promise<void> => {
      await page.goto(url);
      await page.locator(selector).first().waitFor();
    };
    await time("the page, before the group's first count", 1, load('.handler'));
    await time('and from then until it has that count', 1, () => page.locator('.cause').waitFor());
    await time('a later page, with the causes', trials, load('.cause'));
    await time('the schedules of a cause on it', 1, async () => {
      await page.locator('.cause').getByText('Show').click();
      await page.locator('.job').first().waitFor();
    });
    await page.close();
    const [scrapesMs, checksMs]: number[][] = [[], []];
    const before = process.cpuUsage();
    const fromMs = performance.now();
    while (scrapesMs!.length < trials) {
      await sleep(SCRAPE_EVERY_MS);
      scrapesMs!.push(...(await timesOf(1, async () => (printed = await scrape()))));
      checksMs!.push(...(await timesOf(1, () => health.checkJobs('jobs', { jobs: ['report'] }))));
    }
    const { user, system } = process.cpuUsage(before);
    delays.disable();
    if (!new RegExp(`handler_failing.* ${FAILED}\\n`).test(printed)) throw new Error(printed);
    rows.push(
      ['a scrape, every 5 s', medianAndWorst(scrapesMs!)],
      ['the health check', medianAndWorst(checksMs!)],
      [
        'the processor time of the replica that counts for those (%)',
        figure((user + system) / 10 / (performance.now() - fromMs)),
      ],
      ["the longest delay of that app's event loop", figure(delays.max / 1e6)],
    );
    await app.close();

    await time('`pause --handler`', 1, command('pause', '--handler', 'report', '--yes'));
    await time('`retry --handler`, until all 4,000 have started', 1, async () => {
      await command('retry', '--handler', 'report', '--yes')();
      await until(async () => (await master!.run(({ counts }) => counts.started)) === FAILED);
    });
  });
  await browser.close();
  printTable(
    'Beside 100,000 stored schedules, of which 4,000 have failed',
    ['measure', 'median / worst, ms'],
    rows,
  );
};
