import { test } from '../support/test';
import { soak } from './soak';

// `npm run bench -- leaks` is the long form, which also shows the memory.
test.runIf(process.platform === 'linux')(
  '20 expired sessions leave no socket, listener, watch or znode behind',
  async ({ ownGroup: group, server, expect }) => {
    const [first, last] = await soak(group, server, {
      rounds: 2,
      renewals: 500,
      runs: 60,
      expiries: 20,
      jobs: 10,
    });
    expect(last.expiries).toBe(20);
    for (const work of ['locks', 'schedules']) expect(last[work]).toBeGreaterThan(first[work]);
    for (const count of ['listeners', 'appFiles', 'keeperFiles', 'znodes'])
      expect(last[count], count).toBe(first[count]);
    // The lease's own watch comes and goes.
    expect(last.watches).toBeLessThanOrEqual(first.watches + 1);
    expect(group.replicas[0].output).toBe('');
  },
);
