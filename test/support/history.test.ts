import { expect, test } from 'vitest';
import { overlappingRuns } from './history';

const event = (type, at, replica, token?) => ({ type, at, replica, token, tick: token, job: 'a' });

test('a run that never ends overlaps every later one', () => {
  const events = [
    event('start', 1, 'r0', 1),
    event('start', 2, 'r1', 2),
    event('end', 3, 'r1', 2),
    event('start', 4, 'r1', 3),
  ];
  expect(overlappingRuns(events)).toEqual([
    'a: tick 2 started during tick 1',
    'a: tick 3 started during tick 1',
  ]);
});

test.for(['end', 'halted'])('a run is over with the event %s, and no sooner', (type) => {
  const starts = [event('start', 1, 'r0', 1), event('start', 3, 'r1', 2)];
  expect(overlappingRuns([...starts, event(type, 2, 'r0', 1)])).toEqual([]);
  expect(overlappingRuns([...starts, event(type, 4, 'r0', 1)])).toHaveLength(1);
});

test('a run outlasts its abort, unless its handler is one that ignores its signal', () => {
  const eventsWith = (isIgnored) => [
    event('start', 1, 'r0', 1),
    { ...event('abort', 2, 'r0', 1), isIgnored },
    event('start', 3, 'r1', 2),
    event('end', 4, 'r0', 1),
  ];
  expect([false, true].map((isIgnored) => overlappingRuns(eventsWith(isIgnored)).length)).toEqual([
    1, 0,
  ]);
});
