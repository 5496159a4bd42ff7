import { expect, test } from 'vitest';
import { FAULTS, runChaos } from './chaos';
import { drawTimeline } from './timeline';

test(
  'the guarantees hold through one fault of each kind on a three-server ensemble',
  { timeout: 300_000 },
  async () => {
    const result = await runChaos(1, Object.keys(FAULTS).length);
    expect(Object.values(result.findings).flat()).toEqual([]);
    expect(result.totals.terms).toBeGreaterThan(1);
    expect(drawTimeline(result)).toMatch(/^<svg.*lose quorum.*<\/svg>$/s);
  },
);
