import { defineConfig } from 'vitest/config';

export default defineConfig({
  oxc: { decorator: { legacy: true, emitDecoratorMetadata: true } },
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: 'test/support/global-setup.ts',
    // The built package is loaded by Node itself, as it is for users.
    server: { deps: { external: [/\/dist\//] } },
    env: { ZK_CONNECT: '', ZK_AUTH: '', ZK_SASL: '', ZK_TLS: '', ZK_LEADER_NAME: '' },
    // The tests mostly wait for leases and sessions.
    maxWorkers: 4,
    maxConcurrency: 3,
    testTimeout: 180_000,
    hookTimeout: 90_000,
  },
});
