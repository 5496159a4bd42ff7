import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { IN_THE_STATE_MACHINE } from '../simulation/planted-bugs';
import { plant } from '../simulation/search';
import { ROOT } from '../support/paths';

// The built search, which Node loads without the test runner's slow wrappers.
const { POLICIES, search } = require(join(ROOT, 'build/test/jobs/every-sequence.js'));

/** Each further level takes four times as long. */
const DEPTH = Number(process.env.DEPTH ?? 7);

test.for(POLICIES)(`no sequence of ${DEPTH} events breaks a rule, under %j`, (policy) => {
  const { failure, states } = search(join(ROOT, 'dist'), policy, DEPTH);
  expect(failure).toBeUndefined();
  expect(states).toBeGreaterThan(50_000);
});

test.for(Object.keys(IN_THE_STATE_MACHINE))('some sequence shows %s', (name) => {
  const dist = plant(IN_THE_STATE_MACHINE[name]);
  onTestFinished(() => rmSync(dist, { recursive: true }));
  expect(search(dist, POLICIES[0], DEPTH).failure).toMatch(IN_THE_STATE_MACHINE[name][3]);
});
