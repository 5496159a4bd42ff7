import { expect, test } from 'vitest';
import { checkChaos } from './checker';

test('the checker finds each kind of breach', () => {
  const led = (replica, token, at) => ({ type: 'led', replica, token, from: at, at });
  const run = (type, replica, token, at) => ({
    type,
    replica,
    token,
    at,
    job: 'job',
    tick: 1000,
    attempt: 1,
  });
  const events = [
    led('a', 5, 0),
    led('b', 4, 10),
    led('a', 5, 20),
    run('start', 'a', 7, 30),
    run('start', 'b', 8, 40),
    run('end', 'a', 7, 50),
    { ...run('start', 'b', 9, 60), job: 'fleeting' },
  ];
  const records = [
    {
      name: 'job',
      schedule: { time: '* * * * * *', zone: 'UTC' },
      through: 0,
      history: [{ tick: 3000, outcome: 'missed' }],
    },
  ];
  const { findings } = checkChaos({
    events,
    faults: [],
    records,
    absences: [[0, 2000]],
    endMs: 3000,
    output: 'noise',
  });
  expect(Object.values(findings).map((found) => found.length)).toEqual([1, 1, 1, 1, 1, 1, 1]);
});
