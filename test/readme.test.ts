/** The README's examples, each a file named in its first line, under a user's strict compiler. */
import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { beforeAll, expect, inject, test } from 'vitest';
import { ROOT } from './support/paths';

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

beforeAll(async () => {
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder);
  const blocks = [
    ...readFileSync(join(ROOT, 'README.md'), 'utf8').matchAll(/```ts\n(.*?)\n(.*?)```/gs),
  ];
  expect(blocks.map(([, name]) => name)).toEqual([
    '// app.module.ts',
    '// outbox.ts',
    '// invoices.spec.ts',
  ]);
  for (const [, name, code] of blocks) writeFileSync(join(folder, name.slice(3)), code);
  writeFileSync(join(folder, 'main.ts'), MAIN);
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
