import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';

// The tests start dozens of servers, none of which lives long enough to repay an optimising compiler.
process.env.JDK_JAVA_OPTIONS ??= '-XX:TieredStopAtLevel=1 -XX:+UseSerialGC';

const LONG =
  /(incident|planted|follower|load|chaos|browser|failover|runs|ticks|demo)(\.slow)?\.test\.ts$/;
const isLong = ({ moduleId }) => Number(LONG.test(moduleId));

/** A fresh clone goes by the size of the files, and would end on these few alone. */
class LongFirst extends BaseSequencer {
  override async sort(files) {
    return (await super.sort(files)).toSorted((a, b) => isLong(b) - isLong(a));
  }
}

/** `npm run test:slow` runs these: ensembles, other servers, and sizes that take minutes. */
const SLOW = 'test/**/*.slow.test.ts';

export default defineConfig(({ mode }) => ({
  oxc: { decorator: { legacy: true, emitDecoratorMetadata: true } },
  test: {
    include: [mode === 'slow' ? SLOW : 'test/**/*.test.ts'],
    exclude: mode === 'slow' ? [] : [SLOW],
    globalSetup: 'test/support/global-setup.ts',
    // The built package is loaded by Node itself, as it is for users.
    server: { deps: { external: [/\/dist\//] } },
    env: { ZK_CONNECT: '', ZK_AUTH: '', ZK_SASL: '', ZK_TLS: '', ZK_LEADER_NAME: '' },
    // The tests mostly wait for leases and sessions.
    maxWorkers: mode === 'slow' ? 2 : 4,
    sequence: { sequencer: LongFirst },
    maxConcurrency: 3,
    testTimeout: 180_000,
    hookTimeout: 90_000,
  },
}));
