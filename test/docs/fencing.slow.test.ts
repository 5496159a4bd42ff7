/** The guide's example, in two processes with a pool each, on a real PostgreSQL. */
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { Client } from 'pg';
import { expect, inject, onTestFinished, test } from 'vitest';
import { startPostgres } from '../../scripts/postgres';
import { until } from '../../scripts/wait';
import { AppProcess } from '../consumers/support/app-process';
import { ROOT } from '../support/paths';
import { compileExamples, read } from './compile';

const folder = join(ROOT, 'build', 'fencing-example');

test('a run that freezes in its transaction blocks no successor, and writes no more', async () => {
  await compileExamples(folder);
  const server = await startPostgres();
  onTestFinished(() => server.stop());
  const db = new Client(server.url);
  await db.connect();
  onTestFinished(() => db.end());
  const rowsOf = async (sql) => (await db.query(sql)).rows;
  await rowsOf(/```sql\n(.*?)```/s.exec(read('docs/fencing.md'))[1]);
  const env = { DATABASE: server.url, ZK_CONNECT: `${inject('connect')}/${randomUUID()}` };
  const start = async () => {
    const app = new AppProcess(folder, [process.execPath, 'out/fencing.main.js'], env);
    onTestFinished(() => app.dispose());
    await app.event('ready');
    return app;
  };

  // The table's lock keeps the first run between its fence and its commit.
  await db.query('BEGIN; LOCK TABLE closings');
  const first = await start();
  first.child.stdin.write('trigger\n');
  await until(async () => (await rowsOf('SELECT 1 FROM pg_locks WHERE NOT granted')).length);
  process.kill(-first.child.pid, 'SIGSTOP');
  await db.query('COMMIT');

  const second = await start();
  second.child.stdin.write('trigger\n');
  await until(() => second.all('ended', ({ outcome }) => outcome === 'succeeded').length);
  second.child.stdin.write('write\n');
  await second.event('written');

  process.kill(-first.child.pid, 'SIGCONT');
  expect((await first.event('ended')).outcome).not.toBe('succeeded');
  first.child.stdin.write('write\n');
  expect(await first.event('refused')).toMatchObject({ message: 'A later run has taken over.' });
  expect(await rowsOf('SELECT * FROM closings')).toHaveLength(2);

  // A token past 32 bits.
  second.child.stdin.write(`${2 ** 50}\n`);
  await until(() => second.all('written').length === 2);
  expect(await rowsOf('SELECT * FROM closings')).toHaveLength(3);
});
