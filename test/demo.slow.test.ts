import { execFile } from 'node:child_process';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, inject, test } from 'vitest';
import { freePort } from '../scripts/zookeeper';
import { ROOT } from './support/paths';

test('the demo shows each tick once, a takeover and a return, and cleans up', async ({ task }) => {
  const ports = [await freePort(), await freePort(), await freePort()];
  const env = { ...process.env, ZK_CONNECT: [inject('connect'), task.id].join('/') };
  const args = ['build/scripts/demo.js', '--ports', ports.join()];
  const { stdout, stderr } = await promisify(execFile)(process.execPath, args, { cwd: ROOT, env });

  expect(stdout).toMatch(
    /"isMaster":true.*kill -9.*took over in \d+ ms.*Bringing port \d+ back.*Standby.*Cleaning up/s,
  );
  const [before, after] = stdout.split(/== kill -9 of the master, on port (?=\d)/);
  const killed = `:${parseInt(after)} `;
  expect(new Set(stdout.match(/:\d+ +Migrations checked/g)).size).toBe(3);
  expect(after).toContain('Report for "acme" sent.');
  for (const index of [0, 1, 2]) {
    const line = `Reading partition ${index}`;
    const holder = before.split('\n').findLast((each) => each.includes(line));
    if (holder.startsWith(killed)) expect(after).toContain(line);
  }
  const ticks = [...stdout.matchAll(/Invoices for (\S+)/g)].map(([, tick]) => tick);
  expect(ticks.length).toBeGreaterThanOrEqual(8);
  expect([new Set(ticks).size, stderr]).toEqual([ticks.length, '']);
  for (const port of ports)
    await expect(fetch(`http://127.0.0.1:${port}`)).rejects.toThrow('fetch failed');
});

test("the sample's ledger refuses a write with an old token", async ({ task, onTestFinished }) => {
  process.env.LEDGER_DIR = join(tmpdir(), `ledger-${process.pid}-${task.id}`);
  onTestFinished(() => rm(process.env.LEDGER_DIR, { recursive: true }));
  const ledger = new (require('../build/sample-app/ledger.js').Ledger)();
  await ledger.write(5, 'first');
  await expect(ledger.write(4, 'late')).rejects.toThrow('refused token 4');
  await ledger.write(6, 'next');
});
