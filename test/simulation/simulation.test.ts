import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { ROOT } from '../support/paths';

// The built harness, which Node loads without the test runner's slow wrappers.
const { play, simulate } = require(join(ROOT, 'build/test/simulation/simulate.js'));

const range = (count) => Array.from({ length: count }, (_, index) => index);

async function firstViolation(
  seeds,
  { dist = undefined as any, guarantee = undefined as any } = {},
) {
  for (const seed of seeds) {
    const { error } = await simulate(seed, { dist });
    if (error && (guarantee ?? error.guarantee) === error.guarantee)
      return `${error.message}. Replay: npm run simulate -- --seed ${seed}`;
    await setImmediate();
  }
  return undefined;
}

test('the guarantees hold in the fixed histories', async () => {
  // The last ones have rare coincidences around deleted znodes.
  expect(
    await firstViolation([...range(150), 8106, 9721, 9606, 17_899, 18_541, 40_889]),
  ).toBeUndefined();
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

test('a seed replays its history exactly', async () => {
  const traces = [[], []];
  for (const trace of traces) await simulate(7, { print: (line) => trace.push(line) });
  expect(traces[0].length).toBeGreaterThan(10);
  expect(traces[1]).toEqual(traces[0]);
});

/** The file, the right code and the wrong (one piece or several), and the guarantee that it breaks. */
const FAULTS = {
  'the deadline counted from the reply': [
    'election/lease.js',
    'plus)(sentAt,',
    'plus)(clock_1.now(clock),',
    'one master',
  ],
  'no version check on a claim': [
    'zookeeper/record-node.js',
    'text, base.version)',
    `text, text.includes('"claim"') ? -1 : base.version)`,
    'one start per tick',
  ],
  'no wait on a missing lease': [
    'election/lease.js',
    'sinceMs + this.longestLeaseMs + staggerMs',
    'sinceMs',
    'one master',
  ],
  'a release before the app has stopped leading': [
    'link/leadership.js',
    'await this.drain();',
    'this.link.setIntent({ turn: this.link.intent.turn + 1 }); await this.drain();',
    'one master',
  ],
  'a claim that is not aborted when cut off': [
    'keeper/session-proof.js',
    'return until;',
    'return clock_1.plus(sentAt, 3 * timeoutMs);',
    'one holder of a lock',
  ],
  'a deadline counted from any write, also after a silence': [
    'keeper/heartbeat.js',
    [
      'dueInMs(proof.syncedAtMs) <= 0',
      'this.running ? proof.wroteAtMs : proof.syncedAtMs',
      'if (until)',
      'this.redialAfterSilence(askedAt, timeoutMs)',
    ],
    [
      'false',
      'this.running ? proof.wroteAtMs : clock.monoMs()',
      'if (false)',
      "if (op === 'set' || op === 'create') onAlive(sessionId, clock_1.plus(sentAt, timeoutMs * 2 / 3))",
    ],
    'one holder of a lock',
  ],
  'a partition that moves before it has returned': [
    'tasks/task-loop.js',
    'if (!isOver)',
    'if (!claim.reason)',
    'one runner for a partition',
  ],
  'a new count beside the old': [
    'tasks/task-loop.js',
    'isLeft && Object.keys(record.claims).length === 0',
    'true',
    'one count of partitions',
  ],
  'a lock that is taken from second place': [
    'locks/locks.js',
    'ahead.length > 0',
    'ahead.length > 1',
    'one holder of a lock',
  ],
  'a schedule that outlives its removal': [
    'jobs/record/edits.js',
    'removed: true',
    'removed: false',
    'no tick after unschedule',
  ],
  'an interval that starts where it is asked': [
    'jobs/time/schedule.js',
    'Math.floor(afterMs / everyMs)',
    '(afterMs / everyMs)',
    'one start per tick',
  ],
  'a retry without its checkpoint': [
    'jobs/run/retries.js',
    'attempt: attempt + 1',
    'attempt: attempt + 1, checkpoint: undefined',
    'checkpoints last',
  ],
  'ticks passed over without a record': [
    'jobs/record/draft.js',
    'draft.add({ ...row',
    'void ({ ...row',
    'no silent loss',
  ],
};

test.for(Object.keys(FAULTS))('the simulation catches %s', async (name) => {
  const [file, right, wrong, guarantee] = FAULTS[name];
  const dist = mkdtempSync(join(ROOT, 'build', 'faulty-'));
  onTestFinished(() => rmSync(dist, { recursive: true }));
  cpSync(join(ROOT, 'dist'), dist, { recursive: true });
  // The simulated server throws the errors of the original.
  const protocol = 'zookeeper/protocol.js';
  writeFileSync(
    join(dist, protocol),
    `module.exports = require(${JSON.stringify(join(ROOT, 'dist', protocol))});`,
  );
  let source = readFileSync(join(dist, file), 'utf8');
  for (const [index, piece] of [right].flat().entries()) {
    expect(source).toContain(piece);
    source = source.replace(piece, [wrong].flat()[index]);
  }
  writeFileSync(join(dist, file), source);

  expect(await firstViolation(range(3000), { dist, guarantee })).toMatch(guarantee);
});
