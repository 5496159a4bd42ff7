/** The bounds in docs/znodes.md, under the largest input that the API takes. */
import { expect } from 'vitest';
import { range } from '../simulation/search';
import { NEVER_DUE, test } from '../support/virtual';

const KB = 1024;
/** Each character takes six bytes in JSON. */
const wide = (length, mark = '') => `${mark}`.padEnd(length, '\u0001');
/** 4 KB of JSON, which a record has to escape once more. */
const largest = (mark) => `${mark}`.padEnd(2046, '"');
const settings = { member: { id: wide(200), host: 'host', pid: 1, metadata: { a: largest('') } } };

const bytesOf = (virtual, path) => Buffer.byteLength(virtual.ensemble.read('get', path).data);
const childrenOf = (virtual, parent) =>
  virtual.ensemble.read('children', parent).map((name) => `${parent}/${name}`);

test("a job's record stays under 512 KB, and each stack under 9 KB", async ({ virtual }) => {
  let isHanging = false;
  const run = async ({ checkpoint, scheduledAt, signal }, app) => {
    await checkpoint(largest(+scheduledAt));
    if (isHanging) await app.sleep(Infinity, signal);
    throw new Error(wide(20_000, String(+scheduledAt)));
  };
  const app = await virtual.add({ settings, handlers: { [wide(200)]: { run } } });
  const name = wide(200, 'job');
  const store = (mark) =>
    app.call('schedule', name, { handler: wide(200), cron: NEVER_DUE, data: largest(mark) });
  const trigger = (mark) => app.call('trigger', name, { data: largest(mark) });
  await store('old');
  for (const index of range(30)) {
    await trigger(index);
    await virtual.pass(500);
  }
  const [{ scheduledAt }] = await app.call('history', name);
  isHanging = true;
  await trigger('hangs');
  await virtual.pass(500);
  await store('new');
  for (const index of range(16))
    await app.call('trigger', name, { scheduledAt, data: largest(`again ${index}`) });
  await expect(trigger('more')).rejects.toThrow('16 triggers waiting already');

  const [path] = childrenOf(virtual, app.replica.layout.schedules);
  expect(bytesOf(virtual, path)).toBeGreaterThan(256 * KB);
  expect(bytesOf(virtual, path)).toBeLessThan(512 * KB);
  const { failures, frames } = app.replica.layout;
  const stacks = [failures, frames].flatMap((folder) => childrenOf(virtual, folder));
  expect(stacks.length).toBeGreaterThan(0);
  expect(Math.max(...stacks.map((each) => bytesOf(virtual, each)))).toBeLessThan(9 * KB);
});

test("a task's record stays under 640 KB", async ({ virtual }) => {
  const run = () => Promise.reject(new Error(wide(20_000)));
  const app = await virtual.add({ settings, tasks: { [wide(200)]: { partitions: 256, run } } });
  await virtual.pass(2000);
  const [path] = childrenOf(virtual, app.replica.layout.tasks);
  expect(bytesOf(virtual, path)).toBeGreaterThan(400 * KB);
  expect(bytesOf(virtual, path)).toBeLessThan(640 * KB);
});

test.for([
  ['handlers', 10_000],
  ['tasks', 1000],
] as const)('a replica with too many %s does not boot', ([kind, limit], { virtual }) => {
  const work = Object.fromEntries(range(limit + 1).map((index) => [`n${index}`, { run() {} }]));
  expect(() => virtual.start({ [kind]: work, autoJoin: false })).toThrow(
    `"n${limit}" is one too many: the limit is ${limit} ${kind}.`,
  );
});

test('a cron expression of over 1,000 characters is refused', async ({ virtual }) => {
  const app = await virtual.add();
  expect(() => app.jobs.add('long', `${'1,'.repeat(500)}1 * * * *`, () => {})).toThrow(
    'the limit is 1000 characters',
  );
});
