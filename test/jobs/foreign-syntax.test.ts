/** Expressions as people bring them from Quartz, AWS and Spring. */
import { expect, onTestFinished, vi } from 'vitest';
import { scheduleOf } from '#lib/jobs/time/parse-schedule';
import { Schedule } from '#lib/jobs/time/schedule';
import { test } from '../support/virtual';

const define = (cron) => scheduleOf('Job', cron, { timeZone: 'UTC' }).schedule;

test.for([
  ['0 0 9 ? * 2-6', 'write its name'],
  ['0 9 ? * 6L', 'write its name'],
  ['0 9 ? * 6#3', 'write its name'],
  ['0 9 ? * MON,5', 'write its name'],
  ['0 9 L-3 * *', 'the day "L-3" is not supported'],
  ['0 9 15L * *', /the day "15L" is not supported(?!.*LW)/],
  ['0 9 15W * *', 'W, for the nearest weekday, is not supported'],
  ['0 9 LW * ?', 'W, for the nearest weekday, is not supported'],
])('%s is refused with the reason', ([cron, reason]) => {
  expect(() => define(cron)).toThrow(reason);
});

test('a weekday beside ? may have a name, and a number that is stored already keeps its meaning', () => {
  const dayOf = (schedule) => new Date(schedule.next(Date.UTC(2027, 0, 1, 12))).getUTCDate();
  expect(
    ['0 9 ? * MON-FRI', '0 9 ? * MON#2', '0 9 ? * */2', '0 9 5 * ?'].map(define).map(dayOf),
  ).toEqual([4, 11, 2, 5]);
  expect(dayOf(Schedule.of({ time: '0 0 9 ? * 2-6', zone: 'UTC' }))).toBe(2);
});

test('an expression is read back as it was given, and its case is no change', async ({
  virtual,
}) => {
  const app = await virtual.add({ handlers: { report: { run: () => {} } } });
  for (const cron of ['0 9 L * MON', '0 9 l * mon']) {
    await app.call('schedule', 'a', { handler: 'report', cron });
    expect((await app.call('get', 'a')).schedule).toBe('0 9 L * MON');
  }
  expect(['@DAILY', 'EVERY 5000 MS'].map((cron) => define(cron).next(0))).toEqual([
    86_400_000, 5000,
  ]);
});

test.for([1975, 2001, 2090])('a test may fake the year %i', (year) => {
  vi.useFakeTimers({ now: Date.UTC(year, 0, 1), toFake: ['Date'] });
  onTestFinished(() => void vi.useRealTimers());
  // Fields are remembered by their text, so each year writes "all values" in a way of its own.
  const all = `*,${year % 7}`;
  expect(define(`${all} ${all} ${all} * * ${all}`).next(Date.now())).toBe(Date.now() + 1000);
});
