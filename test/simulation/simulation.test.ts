import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { ROOT } from '../support/paths';

// The built harness, which Node loads without the test runner's slow wrappers.
const { simulate } = require(join(ROOT, 'build/test/simulation/simulate.js'));

const range = (count) => Array.from({ length: count }, (_, index) => index);
/** Histories that need a rare coincidence to go wrong. */
const RARE_SEEDS = [1219, 2486];

async function firstViolation(seeds, options?) {
  for (const seed of seeds) {
    const { error } = await simulate(seed, options);
    if (error) return `${error.message}. Replay: npm run simulate -- --seed ${seed}`;
    await setImmediate();
  }
  return undefined;
}

test('the guarantees hold in the fixed histories', async () => {
  expect(await firstViolation([...RARE_SEEDS, ...range(300)])).toBeUndefined();
});

test('a seed replays its history exactly', async () => {
  const traces = [[], []];
  for (const trace of traces) await simulate(7, { print: (line) => trace.push(line) });
  expect(traces[0].length).toBeGreaterThan(10);
  expect(traces[1]).toEqual(traces[0]);
});

const FAULTS = {
  'the deadline counted from the reply': [
    'election/lease.js',
    'plus)(sentAt,',
    'plus)(clock_1.now(clock),',
    'one master',
  ],
  'no version check on a claim': [
    'zookeeper/record-node.js',
    'data, base.stat.version)',
    'data, record.claim ? -1 : base.stat.version)',
    'one start per tick|no overlap',
  ],
  'no wait on a missing lease': [
    'election/lease.js',
    'sinceMs + this.longestLeaseMs + staggerMs',
    'sinceMs',
    'one master',
  ],
  'a release before the app has stopped leading': [
    'keeper/leadership.js',
    'await this.drain();',
    'this.link.setIntent({ turn: this.link.intent.turn + 1 }); await this.drain();',
    'one master',
  ],
  'a run that is not aborted when cut off': [
    'keeper/heartbeat.js',
    'SAFE_SHARE = 2 / 3',
    'SAFE_SHARE = 3',
    'no overlap',
  ],
  'ticks passed over without a record': [
    'jobs/draft.js',
    'draft.add({ tick: schedule',
    'void ({ tick: schedule',
    'no silent loss',
  ],
};

test.for(Object.keys(FAULTS))('the simulation catches %s', async (name) => {
  const [file, right, wrong, guarantee] = FAULTS[name];
  const dist = mkdtempSync(join(ROOT, 'build', 'faulty-'));
  onTestFinished(() => rmSync(dist, { recursive: true }));
  cpSync(join(ROOT, 'dist'), dist, { recursive: true });
  const source = readFileSync(join(dist, file), 'utf8');
  expect(source).toContain(right);
  writeFileSync(join(dist, file), source.replace(right, wrong));

  const found = await firstViolation(range(3000), { dist });
  console.log(name, found);
  expect(found).toMatch(new RegExp(`^(${guarantee}):`));
});
