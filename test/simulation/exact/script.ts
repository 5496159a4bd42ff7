/**
 * What a history with no faults is made from. Time goes in rounds. In each, ticks, calls, the ends of
 * runs and the ends of waits have moments of their own, so that a few milliseconds decide nothing.
 */
import fc from 'fast-check';
import { between } from '../scenario';

export const ROUND_MS = 2000;
/** A one-off never shares its time with a tick that recurs. */
export const ONE_OFF_AT = 10;
export const CALLS_AT = 500;
export const ENDS_AT = 1200;
export const BACKOFF = { firstMs: 2300, maxMs: 4600 };
export const POSTPONED_MS = 6450;
/** Each is a little after something may have happened. */
export const CHECKS_AT = [250, 850, 1420, 1630, 1780, 1960];
export const DECLARED = 'declared';

const name = fc.constantFrom('a', 'a', 'b', 'c');
const anyName = fc.constantFrom('a', 'a', 'b', 'c', DECLARED);
const handler = fc.constantFrom('old', 'old', 'new');
const step = (weight, op, fields = {}) => ({
  weight,
  arbitrary: fc.record({ op: fc.constant(op), ...fields }),
});

/** In rounds from the call. */
const times = fc.oneof(
  fc.record({ at: fc.constantFrom(-3, 0, 0, 1, 3) }),
  fc.record({ every: fc.constantFrom(2, 3, 7) }),
  fc.record({ every: fc.constant(2), start: fc.constantFrom(1, 4), end: fc.constantFrom(5, 9) }),
);

export const exactScripts = fc.record({
  noise: fc.nat(),
  replicas: between(1, 2),
  options: fc.record({
    missed: fc.constantFrom('latest', 'latest', 'all', 'skip'),
    missedWithinMs: fc.constantFrom(undefined, undefined, 5100),
    retries: between(0, 2),
  }),
  concurrency: fc.constantFrom(1, 1, 2, 10),
  steps: fc.array(
    fc.record({
      afterRounds: fc.constantFrom(1, 1, 1, 2, 4),
      call: fc.oneof(
        step(8, 'schedule', { name, handler, times }),
        step(2, 'change', { name, handler }),
        step(2, 'unschedule', { name }),
        step(3, 'trigger', { name: anyName }),
        step(4, 'retry', { name: anyName }),
        step(2, 'cancel', { name: anyName }),
        step(2, 'pause', { name: anyName }),
        step(3, 'resume', { name: anyName }),
        step(1, 'pause', { handler }),
        step(2, 'resume', { handler }),
        step(1, 'deploy', { downRounds: fc.constantFrom(1, 4, 200) }),
      ),
    }),
    { minLength: 1, maxLength: 30, size: 'max' },
  ),
});
