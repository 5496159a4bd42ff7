/** The SQL of the docs, on PostgreSQL. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { PGlite } from '@electric-sql/pglite';
import { ROOT } from '../support/paths';
import { test, until } from '../support/test';

const docs = readFileSync(join(ROOT, 'docs/jobs.md'), 'utf8');
const [schema, update] = [...docs.matchAll(/```sql\n(.*?)```/gs)].map(([, sql]) => sql);

test('a run writes many times, a later boot writes too, and an earlier run no more', async ({
  boot,
  expect,
  onTestFinished,
}) => {
  const database = new PGlite();
  onTestFinished(() => database.close());
  await database.exec(schema);
  const write = async ({ scheduledAt, fencingToken }) =>
    (await database.query(update, [scheduledAt, fencingToken])).affectedRows;

  const [runs, rows] = [[], []];
  for (const count of [3, 6]) {
    const { app, jobs } = await boot({ zk: { standalone: true } });
    jobs.add('job', new Date(), async (run) => {
      runs.push(run);
      rows.push(await write(run), await write(run), await write(run));
    });
    await until(() => rows.length === count);
    await app.close();
  }
  expect(rows).toEqual([1, 1, 1, 1, 1, 1]);
  expect(runs[0].fencingToken).toBeGreaterThan(2 ** 32);
  expect(await write(runs[0])).toBe(0);
});
