import { mkdtempSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, inject, onTestFinished, test } from 'vitest';
import { until } from '../../../scripts/wait';
import { freePort } from '../../../scripts/zookeeper';
import { ROOT } from '../../support/paths';
import { isAlive, processField } from '../../support/replica-process';
import { Consumer, newGroup, NPM_INSTALL, type Recipe } from './consumer';
import type { Major } from './majors';

const PACKAGES = [
  '@nestjs/cli',
  '@nestjs/platform-express',
  '@nestjs/platform-fastify',
  '@nestjs/terminus',
  '@opentelemetry/api',
];
const ENTRY_POINTS = ['', '/testing', '/dashboard', '/health', '/metrics'].map(
  (path) => `nestjs-zk-leader${path}`,
);
const PLATFORMS = ['Express', 'Fastify'];
const PATIENT = { timeout: 60_000 };

function pollJson(url: string) {
  return expect.poll(async () => (await fetch(url)).json(), PATIENT);
}

/** Declares the tests that hold at each end of the peer range, on one install, which it gives. */
export function testMajor(major: Major, { packages = [], manifest }: Partial<Recipe> = {}) {
  const consumer = new Consumer(major, {
    packages: [...PACKAGES, ...packages],
    manifest: { allowScripts: { zookeeper: true }, ...manifest },
    entries: [
      'main',
      'http',
      'cluster',
      'hooks',
      'tester',
      'types',
      'result-types',
      'operate',
      'page',
      'watched',
    ],
  });

  beforeAll(async () => {
    await consumer.run(NPM_INSTALL);
    await consumer.compile();
  });

  test('a strict compiler accepts the declarations themselves', async () => {
    const exports = ENTRY_POINTS.map((entry, index) => `export * as e${index} from '${entry}';`);
    consumer.write('src/all.ts', exports.join('\n'));
    consumer.write('tsconfig.types.json', { extends: './tsconfig.json', files: ['src/all.ts'] });
    const flags = '--noEmit --skipLibCheck false --exactOptionalPropertyTypes';
    expect(await consumer.compile(`-p tsconfig.types.json ${flags}`)).toBe('');
  });

  test.each(ENTRY_POINTS)('%s loads alone, with the same names in both ways', async (entry) => {
    const [imported, required] = await Promise.all([
      consumer.exportsOf(`await import('${entry}')`, 'module'),
      consumer.exportsOf(`require('${entry}')`, 'commonjs'),
    ]);
    expect(required).not.toEqual([]);
    expect(imported).toEqual(expect.arrayContaining(required));
  });

  test('an application context elects a master, runs a job and fails over', () =>
    consumer.expectFailover('node out/main.js'));

  test.each(PLATFORMS)('an app on %s elects a master and runs a job', async (PLATFORM) => {
    const app = consumer.start('node out/http.js', { PLATFORM });
    const { url, pid } = await app.event('ready');
    await app.event('start');
    await pollJson(`${url}/role`).toEqual({ isLeader: true, masterPid: pid });
  });

  test.each(PLATFORMS)('the health check, status page and metrics boot on %s', async (PLATFORM) => {
    const app = consumer.start('node out/operate.js', { PLATFORM });
    const { url } = await app.event('ready');
    await app.event('start');
    expect(await app.event('meter')).toMatchObject({ name: 'nestjs-zk-leader' });
    await pollJson(`${url}/health`).toMatchObject({
      status: 'ok',
      info: { group: { role: 'master' }, jobs: { checked: 3 } },
    });
    expect(await (await fetch(`${url}/status`)).text()).toContain('<style>');
    const script = await fetch(`${url}/status/scripts/main.mjs`);
    expect(script.headers.get('content-type')).toContain('text/javascript');
  });

  test('the esbuild command of the docs makes one file that runs alone, with its page', async () => {
    const docs = readFileSync(join(ROOT, 'docs/install.md'), 'utf8');
    const [, flags] = /^npx esbuild dist\/main.js ([^`]+)/m.exec(docs)!;
    const bundle = join(mkdtempSync(join(inject('scratch'), 'bundle-')), 'app.cjs');
    await consumer.run(
      `${join(ROOT, 'node_modules/.bin/esbuild')} out/page.js ${flags.trim()} --outfile=${bundle}`,
    );
    expect(await consumer.expectFailover(`node ${bundle}`)).toMatch('(socket client)');
    const { url } = await consumer.start(`node ${bundle}`).event('ready');
    expect(await (await fetch(`${url}/status`)).text()).toContain('<style>');
    expect(await (await fetch(`${url}/status/scripts/main.mjs`)).text()).toContain('import ');
  });

  test('the command line shows the master and its jobs', async () => {
    const group = newGroup();
    const { pid } = await consumer.start('node out/main.js', group).event('start');
    const status = async () =>
      JSON.parse(await consumer.run('node_modules/.bin/nestjs-zk-leader status --json', group));
    await expect.poll(status, PATIENT).toMatchObject({
      master: { pid },
      jobs: expect.arrayContaining([expect.objectContaining({ name: 'invoices' })]),
    });
  });

  test('a job runs once a tick, in either order of decorators and with an alias', async () => {
    const group = newGroup();
    const apps = [1, 2].map(() => consumer.start('node out/main.js', group));
    await Promise.all(apps.map((app) => app.event('ready')));
    for (const name of ['invoices', 'gateAbove', 'gateBelow']) {
      const ticks = () =>
        apps.flatMap((app) => app.all('start', ({ job }) => job === name)).map(({ tick }) => tick);
      await until(() => ticks().length >= 4);
      expect(ticks()).not.toContain(undefined);
      expect(ticks()).toEqual([...new Set(ticks())]);
    }
  });

  test('jobs start after every module has bootstrapped, and end before any is destroyed', async () => {
    const app = consumer.start('node out/hooks.js');
    await app.event('ready');
    await app.event('working');
    app.child.kill('SIGTERM');
    await app.exited;
    const types = app.events.map(({ type }) => type);
    expect(types.slice(0, 3)).toEqual(['opened', 'opened', 'opened']);
    expect(types).toContain('worked');
    expect(types.slice(-3)).toEqual(['closed', 'closed', 'closed']);
  });

  test("the README's example runs each tick once among three, fails over, and drains", async () => {
    const [, example] = /```ts\n(.*?)```/s.exec(readFileSync(join(ROOT, 'README.md'), 'utf8'))!;
    // Each second, and with a run that can be made to last until after a SIGTERM.
    const edited = example
      .replace('0 3 * * *', '* * * * * *')
      .replace('send(', 'async send(')
      .replace('console.log(', 'await work(scheduledAt); console.log(');
    consumer.write('src/example.ts', `import { work } from './example-work.js';\n${edited}`);
    consumer.write(
      'tsconfig.example.json',
      JSON.stringify({ extends: './tsconfig.json', files: ['src/example-main.ts'] }),
    );
    consumer.write(
      'src/example-main.ts',
      `import { AppModule } from './example.js';
      import { bootWithDatabase } from './example-work.js';
      void bootWithDatabase(AppModule);`,
    );
    await consumer.compile('-p tsconfig.example.json');

    const { ZK_CONNECT, ZK_LEADER_NAME } = newGroup();
    const env = { ZK_CONNECT: `${ZK_CONNECT}/${ZK_LEADER_NAME}` };
    const apps = [1, 2, 3].map(() => consumer.start('node out/example-main.js', env));
    await Promise.all(apps.map((app) => app.event('ready')));
    const runner = (...gone) =>
      until(() => apps.find((app) => !gone.includes(app) && app.all('start').length >= 3));
    const first = await runner();
    first.child.kill('SIGKILL');
    const second = await runner(first);
    second.child.kill('SIGURG');
    await second.event('working');
    second.child.kill('SIGTERM');
    await second.exited;
    await runner(first, second);

    expect(second.output).toMatch(/"working".*Invoices for.*"closed"/s);
    const ticks = apps.flatMap((app) => app.all('start')).map(({ tick }) => tick);
    expect(ticks).toEqual([...new Set(ticks)]);
  });

  test('the workers of a cluster are replicas, and one takes over from another', async () => {
    const app = consumer.start('node out/cluster.js');
    const first = await app.event('start');
    const other = await app.event('ready', ({ pid }) => pid !== first.pid);
    process.kill(first.pid, 'SIGKILL');
    const next = await app.event('start', ({ pid, job }) => pid === other.pid && job === first.job);
    expect(next.tick).toBeGreaterThan(first.tick);
  });

  test('under nest start --watch the edited app takes over from the old one', async () => {
    const app = consumer.start('node_modules/.bin/nest start --watch');
    const before = await app.event('start');
    const source = consumer.read('src/jobs.ts');
    consumer.write('src/jobs.ts', source.replace('REVISION = 1', 'REVISION = 2'));
    const after = await app.event('start', ({ revision }) => revision === 2);
    expect(after.token).toBeGreaterThan(before.token);
    await until(() => !isAlive(before.pid));
  });

  test.each(PLATFORMS)(
    'after a save during a long run the new app serves on %s',
    async (PLATFORM) => {
      const source = consumer.read('src/watched.ts');
      onTestFinished(() => consumer.write('src/watched.ts', source));
      const [PORT, OTHER_PORT] = [await freePort(), await freePort()];
      const command = 'node_modules/.bin/nest start --watch --entryFile watched';
      const app = consumer.start(command, { PLATFORM, PORT, OTHER_PORT });
      const { pid } = await app.event('working');
      await app.event('ready');
      const inFlight = fetch(`http://127.0.0.1:${PORT}/slow`, { headers: { connection: 'close' } });
      await app.event('asked');
      // A shell that has made way for the app, as on macOS, has the watcher wait for the drain.
      const isInShell = processField(Number(processField(pid, 'ppid')), 'comm') === 'sh';
      if (!isInShell) process.kill(pid, 'SIGURG');

      consumer.write('src/watched.ts', source.replace('number = 1', 'number = 2'));
      await app.event('ready', ({ revision }) => revision === 2);
      await pollJson(`http://127.0.0.1:${PORT}`).toEqual({ revision: 2 });
      if (isInShell) process.kill(pid, 'SIGURG');
      expect(await (await inFlight).json()).toEqual({ revision: 1 });
      expect(await app.event('worked')).toMatchObject({ isAborted: false });
      await until(() => !isAlive(pid));
      expect(app.output).not.toMatch('ERROR');
    },
  );

  test('without the watcher an app whose shell has ended serves until it has drained', async () => {
    const [PORT, OTHER_PORT] = [await freePort(), await freePort()];
    const command = 'node_modules/.bin/nest start --entryFile watched';
    const app = consumer.start(command, { PORT, OTHER_PORT });
    const { pid } = await app.event('working');
    await app.event('ready');
    process.kill(-app.child.pid, 'SIGTERM');
    await until(() => app.output.includes('shutting down'));
    expect(await (await fetch(`http://127.0.0.1:${PORT}`)).json()).toEqual({ revision: 1 });
    process.kill(pid, 'SIGURG');
    expect(await app.event('worked')).toMatchObject({ isAborted: false });
  });

  return consumer;
}
