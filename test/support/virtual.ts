import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test as base } from 'vitest';
import { ROOT } from './paths';

// The built harness, which Node loads without the test runner's slow wrappers.
const { VirtualGroup } = require(join(ROOT, 'build/test/simulation/virtual-group.js'));

export const [MINUTE_MS, HOUR_MS, DAY_MS] = [60_000, 3_600_000, 86_400_000];
/** The virtual clock starts at midnight on 1 January 2026. */
export const NEVER_DUE = '0 0 1 7 *';

export const test = base.extend<any>({
  /** Replicas on the virtual clock. A call of theirs settles inside `virtual.finish()`. */
  // oxlint-disable-next-line no-empty-pattern -- Vitest reads the fixtures from the pattern
  virtual: async ({}, use) => {
    const group = new VirtualGroup();
    await use(group);
    assert.deepEqual(group.harms, []);
  },
});
