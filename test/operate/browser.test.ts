import axe from 'axe-core';
import { afterAll, beforeAll, describe } from 'vitest';
import { freePort } from '../../scripts/zookeeper';
import { until } from '../support/test';
import { launchChromium } from './chromium';
import { HOSTILE_ERROR, HOSTILE_NAME, RARELY } from './jobs';
import { test as base } from './test';
import { holdLock, workProvider } from './work';

let browser;
// It may have to be installed first.
beforeAll(async () => void (browser = await launchChromium()), 600_000);
afterAll(() => browser?.close());

const test = base.extend<any>({
  /** Opens a page. `problems` has its errors, its dialogs and its requests to any other address. */
  visit: async ({ web: _web }, use) => {
    const pages: any[] = [];
    await use(async (url, options = {}) => {
      const page = await browser.newPage(options);
      pages.push(page);
      page.setDefaultTimeout(60_000);
      const problems: string[] = [];
      page.on('pageerror', (error) => problems.push(error.message));
      page.on('console', (message) => message.type() === 'error' && problems.push(message.text()));
      page.on('dialog', (dialog) => problems.push(dialog.message()));
      page.on(
        'request',
        (request) => request.url().startsWith(url) || problems.push(request.url()),
      );
      await page.goto(url);
      const shows = (selector, text) => page.locator(selector, { hasText: text }).first().waitFor();
      const press = (name) => page.getByRole('button', { name, exact: true }).click();
      return { page, problems, shows, press };
    });
    await Promise.all(pages.map((page) => page.close()));
  },
});

async function barriersOn(page) {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate('axe.run()');
  return violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
}

describe.concurrent('in a browser, the page', () => {
  test('follows a failover, and its buttons steer the group', async ({
    group,
    web,
    visit,
    expect,
  }) => {
    const [first, second] = await group.addMany(2, { jobs: [{ name: 'nightly', cron: RARELY }] });
    const { url, leader, jobs } = await web({ platform: 'fastify', prefix: 'api' });
    const { page, problems, shows, press } = await visit(url);

    await shows('.master-id', 'r0');
    await shows('#master', `Term${first.last('role').token}`);
    await shows('#queue', /1r1.*2web/);
    first.signal('SIGKILL');
    await shows('.master-id', 'r1');
    await shows('.owner', 'r1');

    await press('Run now: nightly');
    await press('Cancel');
    await press('Run now: nightly');
    await press('Run now');
    await shows('.last', 'succeeded');
    await press('Pause: nightly');
    await shows('.state', 'Paused');
    expect((await jobs.list())[0]).toMatchObject({ paused: true, history: [{ triggered: true }] });
    await press('Resume: nightly');
    await shows('.state', 'OK');

    await press('Hand over');
    await page.click('#yes');
    await shows('.master-id', 'web');
    await until(() => leader.isLeader && !second.isLeader);
    expect(problems).toEqual([]);
  });

  test('shows hostile text as text, with no barrier in light, dark or on a phone', async ({
    web,
    visit,
    expect,
  }) => {
    const { url, jobs } = await web({ zk: { id: `<b>${'W'.repeat(150)}` } });
    const names = [HOSTILE_NAME, '__proto__', `lone \ud800 ${'W'.repeat(190)}`];
    for (const name of names)
      jobs.add(name, RARELY, () => Promise.reject(new Error(HOSTILE_ERROR)));
    jobs.add('fine', RARELY, () => {});
    jobs.add('resting', RARELY, () => {});
    await Promise.all([jobs.trigger('fine'), jobs.pause('resting')]);
    const { page, problems, shows } = await visit(`${url}/`);

    await until(async () => (await page.locator('.job').count()) === 5);
    for (const row of await page.locator('.job').all()) {
      await row.locator('button.name').click();
      if (/fine|resting/.test(await row.textContent())) continue;
      await row.getByText('Run now').click();
      await page.click('#yes');
      await row.locator('.badge.failing').waitFor();
    }
    await shows('.last', 'succeeded');
    expect(await page.locator('.trouble .error').allTextContents()).toEqual(
      names.map(() => HOSTILE_ERROR),
    );
    expect(await page.locator('button.name').allTextContents()).toContain(HOSTILE_NAME);
    expect(await page.locator('body :is(img, script, bdi *)').count()).toBe(0);

    for (const [colorScheme, width] of [
      ['light', 1280],
      ['dark', 1280],
      ['light', 320],
    ]) {
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize({ width, height: 800 });
      expect(await barriersOn(page)).toEqual([]);
      expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(width);
    }
    expect(problems).toEqual([]);
  });

  test('serves 1,000 jobs by keyboard, and keeps the focus through updates', async ({
    web,
    visit,
    expect,
  }) => {
    const { url, jobs } = await web({ zk: { leaseMs: 4000 } });
    for (let index = 0; index < 1000; index++) jobs.add(`tenant-${index}`, RARELY, () => {});
    const { page, problems, shows } = await visit(url);
    const focused = () =>
      page.evaluate('document.activeElement.ariaLabel ?? document.activeElement.textContent');
    const tabTo = (name) =>
      until(async () => (await page.keyboard.press('Tab'), (await focused()) === name));

    await shows('#pages', '1–50 of 1,000');
    expect(await page.locator('.job').count()).toBe(50);
    await tabTo('Next');
    await page.keyboard.press('Enter');
    await shows('.job', 'tenant-50');

    await page.getByLabel('Find a job').fill(' Tenant-99');
    expect(await page.locator('.job').count()).toBe(11);
    await tabTo('Pause: tenant-990');
    await page.keyboard.press('Space');
    await shows('.state', 'Paused');
    expect(await focused()).toBe('Resume: tenant-990');

    await page.keyboard.press('Shift+Tab');
    await page.keyboard.press('Enter');
    await tabTo('Run now');
    await page.keyboard.press('Enter');
    await shows('.last', 'succeeded');
    expect(await focused()).toBe('Run now: tenant-990');

    await page.getByRole('button', { name: 'Paused 1' }).press('Enter');
    expect(await page.locator('button.name').allTextContents()).toEqual(['tenant-990']);
    expect(problems).toEqual([]);
  });

  test('shows tasks, locks and stored schedules, and steers them', async ({
    web,
    visit,
    expect,
  }) => {
    const { url, app, jobs } = await web({ providers: [workProvider()] });
    const release = await holdLock(app);
    await jobs.schedule('report:1', { handler: 'report', cron: RARELY, data: { tenant: 1 } });
    const { page, problems, shows, press } = await visit(url);
    await shows('.task', /consumer.*Failing.*2 of 2 on 1 replica.*Partition 1web.*no broker/);
    await shows('#locks', /migrationsweb.*1 waiting/);
    await shows('.state', 'Not run yet');

    await Promise.all([jobs.trigger('report:1'), jobs.trigger('report:1')]);
    await press('report:1');
    await shows(
      '.details',
      /first run.*Checkpoint: {"page":7}.*handler report. Data: {"tenant":1}/,
    );
    await shows('.waiting', 'A trigger waits for the run under way');
    for (const width of [320, 1280]) {
      await page.setViewportSize({ width, height: 800 });
      expect(await barriersOn(page)).toEqual([]);
      expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(width);
    }
    await release();
    await press('Pause: consumer');
    await shows('.task', 'Paused');

    await press('Cancel run: report:1');
    await press('Cancel the run');
    await shows('.last', 'cancelled');
    const [{ scheduledAt }] = await jobs.history('report:1');
    await page.getByText('Run again').first().click();
    await page.click('#yes');
    const running = await until(async () => (await jobs.list())[0].running);
    expect(running.scheduledAt).toEqual(scheduledAt);
    await jobs.cancel('report:1');
    await press('Unschedule: report:1');
    await press('Unschedule');
    await shows('#jobs', 'The group has no jobs.');
    expect(problems).toEqual([]);
  });

  test('keeps its view through a reload, and takes a double click for one', async ({
    web,
    visit,
    expect,
  }) => {
    const { url, jobs } = await web();
    for (const name of ['job-a', 'job-b', 'other']) jobs.add(name, RARELY, () => {});
    const { page, shows, press } = await visit(url);
    await press('OK 3');
    await page.getByLabel('Find a job').fill('job');
    await press('job-a');
    await page.reload();
    await shows('.details', 'It has not run yet.');
    expect(await page.locator('button.name').allTextContents()).toEqual(['job-a', 'job-b']);

    await page.getByRole('button', { name: 'Pause: job-a' }).hover();
    for (const clickCount of [1, 2]) {
      await page.mouse.down({ clickCount });
      await page.mouse.up({ clickCount });
      // It is open, so it stays although the filter no longer matches it.
      await shows('.state', 'Paused');
      await shows('#notice p', 'Paused job-a');
    }
    await press('Pause: job-b');
    await shows('#notice p', 'Paused job-b');
    expect((await jobs.list()).map(({ paused }) => paused)).toEqual([true, true, false]);
  });

  test('says when it is stale, and recovers by itself', async ({ link, web, visit, expect }) => {
    const port = await freePort();
    const { url, app } = await web({ port, zk: { connect: link.connect } });
    const { page, shows } = await visit(url);
    await shows('#liveness', 'Live');

    link.silence();
    await shows('#staleness', /web cannot read the group: not connected.* as of /);
    expect(await page.title()).toMatch(/^Stale/);
    link.heal();
    await shows('#liveness', 'Live');

    await app.close();
    await shows('#staleness', 'The app does not answer');
    await web({ port, zk: { id: 'next' }, page: { actions: false } });
    await shows('#source', 'Served by next · read-only');
    await shows('#liveness', 'Live');
    expect(await page.getByRole('button', { name: 'Hand over' }).count()).toBe(0);
  });

  test('cannot be steered from a page of another origin', async ({ web, visit, expect }) => {
    const { url, jobs } = await web({
      setUp: (app) => app.enableCors({ origin: true, credentials: true }),
    });
    jobs.add('nightly', RARELY, () => {});
    const other = await web({ zk: { id: 'other' } });
    const { page } = await visit(`${other.origin}/elsewhere`);
    const target = `${url}/actions?action=${JSON.stringify({ type: 'pause', job: 'nightly' })}`;
    const status = await page.evaluate(async (address) => {
      const headers = { 'x-zk-leader-action': '1' };
      return (await fetch(address, { method: 'POST', headers, credentials: 'include' })).status;
    }, target);
    expect(status).toBe(403);
    expect((await jobs.list())[0].paused).toBe(false);
  });
});
