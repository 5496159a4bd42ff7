import { defineConfig } from 'vitest/config';

/** Installs the package as users do, from the registry and with a compiler, so it is slow. */
export default defineConfig({
  test: {
    include: ['test/consumers/*.consumer.ts'],
    globalSetup: ['test/support/global-setup.ts', 'test/consumers/support/pack.ts'],
    env: { ZK_CONNECT: '', ZK_AUTH: '', ZK_SASL: '', ZK_TLS: '', ZK_LEADER_NAME: '' },
    maxWorkers: 4,
    testTimeout: 600_000,
    hookTimeout: 600_000,
  },
});
