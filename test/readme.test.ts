/** The examples of the README and the guides, each a file named in its first line, under a user's strict compiler. */
import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { beforeAll, expect, inject, test } from 'vitest';
import { ROOT } from './support/paths';

const GUIDES = ['README.md', 'docs/jobs.md', 'docs/schedules.md', 'docs/tasks.md'];
const folder = join(ROOT, 'build', 'readme');
const node = (args, env = {}) =>
  promisify(execFile)(process.execPath, args, { cwd: folder, env: { ...process.env, ...env } });

const MAIN = `
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { filter, firstValueFrom } from 'rxjs';
import { JobsService } from 'nestjs-zk-leader';
import { AppModule } from './app.module.js';
import { Outbox } from './outbox.js';

@Module({ imports: [AppModule], providers: [Outbox] })
class Root {}

void NestFactory.createApplicationContext(Root, { logger: ['error'] }).then(async (app) => {
  const jobs = app.get(JobsService);
  const ended = firstValueFrom(jobs.events$.pipe(filter(({ type }) => type === 'ended')));
  await jobs.trigger('Invoices.send');
  await ended;
  app.get(Outbox).poll();
  await app.close();
});`;

const GUIDES_MAIN = `
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { JobsService } from 'nestjs-zk-leader';
import { AppModule } from './app.module.js';
import { Billing } from './billing.js';
import { Inbox } from './inbox.js';
import { Migrations } from './migrations.js';
import { Reports } from './reports.js';

@Module({ imports: [AppModule], providers: [Billing, Inbox, Migrations, Reports] })
class Root {}

void NestFactory.createApplicationContext(Root, { logger: ['error'] }).then(async (app) => {
  const [jobs, reports] = [app.get(JobsService), app.get(Reports)];
  await reports.subscribe('acme', '0 0 29 2 *');
  for (const job of ['report:acme', 'billing']) await (await jobs.trigger(job)).ended();
  console.log('Unsubscribed:', await reports.unsubscribe('acme'));
  process.stdin.on('end', () => void app.close()).resume();
});`;

beforeAll(async () => {
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder);
  const blocks = GUIDES.flatMap((page) => [
    ...readFileSync(join(ROOT, page), 'utf8').matchAll(/```ts\n(\/\/ \S+)\n(.*?)```/gs),
  ]);
  expect(blocks.map(([, name]) => name)).toEqual([
    '// app.module.ts',
    '// outbox.ts',
    '// invoices.spec.ts',
    '// billing.ts',
    '// reports.ts',
    '// inbox.ts',
    '// migrations.ts',
  ]);
  for (const [, name, code] of blocks) writeFileSync(join(folder, name.slice(3)), code);
  writeFileSync(join(folder, 'main.ts'), MAIN);
  writeFileSync(join(folder, 'guides.ts'), GUIDES_MAIN);
  const compilerOptions = { rootDir: '.', outDir: 'out', declaration: false };
  writeFileSync(
    join(folder, 'tsconfig.json'),
    JSON.stringify({ extends: '../../tsconfig.json', compilerOptions, include: ['*.ts'] }),
  );
  await node([join(ROOT, 'node_modules/typescript/bin/tsc')]);
});

test('the example app runs its job and its other work on a real ZooKeeper', async ({ task }) => {
  const { stdout, stderr } = await node(['out/main.js'], {
    ZK_CONNECT: [inject('connect'), task.id].join('/'),
  });
  expect(stdout).toMatch(/Relaying in term \d+.*Invoices for \d{4}-.*Polling/s);
  expect(stderr).toBe('');
});

test("the guides' examples run on a real ZooKeeper", async ({ task }) => {
  const run = node(['out/guides.js'], { ZK_CONNECT: [inject('connect'), task.id].join('/') });
  let printed = '';
  run.child.stdout.on('data', (text) => {
    printed += text;
    if (printed.includes('partition 3 of 4')) run.child.stdin.end();
  });
  const { stdout, stderr } = await run;
  expect(stdout).toMatch(
    /Migrating with token \d+.*Report for acme.*Billing acme.*Billing initech.*Unsubscribed: .*true/s,
  );
  expect(new Set(stdout.match(/partition \d of 4/g)).size).toBe(4);
  expect(stderr).toBe('');
});

test('the example test passes', async () => {
  expect((await node(['out/invoices.spec.js'])).stdout).toMatch(
    /Invoices for \S+T0[12]:00:00.000Z.*pass 1/s,
  );
});

test('every link between the docs leads to a file, and to a heading in it', () => {
  const docs = readdirSync(join(ROOT, 'docs')).filter((name) => name.endsWith('.md'));
  const anchorsOf = (path) =>
    [...readFileSync(path, 'utf8').matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = [
    'README.md',
    'CONTRIBUTING.md',
    'CHANGELOG.md',
    ...docs.map((name) => `docs/${name}`),
  ].flatMap((page) =>
    [...readFileSync(join(ROOT, page), 'utf8').matchAll(/]\((?!https?:)([^#)]*)#?([^)]*)\)/g)]
      .filter(([, file, anchor]) => {
        const path = file ? join(ROOT, dirname(page), file) : join(ROOT, page);
        return !existsSync(path) || (anchor && !anchorsOf(path).includes(anchor));
      })
      .map(([link]) => `${page}: ${link}`),
  );
  expect(broken).toEqual([]);
});
