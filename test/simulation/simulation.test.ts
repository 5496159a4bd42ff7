import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../support/paths';

// The built harness, which Node loads without the test runner's slow wrappers.
const { play, simulate } = require(join(ROOT, 'build/test/simulation/simulate.js'));
const { firstViolation, range } = require(join(ROOT, 'build/test/simulation/search.js'));

test('the guarantees hold in the fixed histories of faults', async () => {
  expect(await firstViolation(range(100))).toBeUndefined();
});

test('the services do what their model says in the fixed histories of calls', async () => {
  expect(await firstViolation(range(100), { kind: 'calls' })).toBeUndefined();
});

test('the model tells the attempts of a fresh start from those of its tick', async () => {
  expect(await firstViolation([22_457], { kind: 'calls' })).toBeUndefined();
});

test('with no faults, each run and each outcome is the one that the rules give', async () => {
  expect(await firstViolation(range(60), { kind: 'exact' })).toBeUndefined();
});

test('the status says what has happened in its fixed histories', async () => {
  expect(await firstViolation(range(20), { kind: 'status' })).toBeUndefined();
});

test('a job carries on after the clock was ahead for less than a renewal', async () => {
  const totals = await play({
    noise: 0,
    strategy: 'queue',
    replicas: [{ leaseMs: 2000, drift: 0, skewMs: 0, startMs: 0, extraShards: 0 }],
    jobs: [{ missed: 'all', placement: 'master', retries: 0, workMs: 0, failsOneIn: 0 }],
    faults: [{ kind: 'jump', atMs: 6953, target: 0, durationMs: 48, byMs: 3_600_000 }],
  });
  expect(totals.runs).toBeGreaterThanOrEqual(7);
});

test.for(['faults', 'calls', 'exact', 'status'])(
  'a seed replays its history of %s exactly',
  async (kind) => {
    const traces = [[], []];
    for (const trace of traces) await simulate(7, { kind, print: (line) => trace.push(line) });
    expect(traces[0].length).toBeGreaterThan(10);
    expect(traces[1]).toEqual(traces[0]);
  },
);
