import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { resolveSettings } from '#lib/options';
import { nodeName } from '#lib/zookeeper/node-name';

const resolve = (options, env = {}) =>
  resolveSettings({ name: 'app', connect: 'zk', ...options }, env);
const two = [
  { host: 'a', port: 2181 },
  { host: 'b', port: 2182 },
];

describe('connect', () => {
  test.for(
    [
      'a:2181,b:2182',
      'a:2181, b:2182',
      ' a , b:2182,\r\n',
      '"a,b:2182"',
      "'a','b:2182'",
      'zk://a,b:2182',
      'ZK://A,zk://B:2182/',
      ['a', ' b:2182 '],
      'a b:2182',
    ].map((value) => [value]),
  )('as %j', ([connect]) =>
    expect(resolve({ connect })).toMatchObject({ servers: two, root: '/zk-leader/app' }),
  );

  test('as an IPv6 address', () => {
    expect(resolve({ connect: '[::1]:2182,[::1]' }).servers).toEqual([
      { host: '::1', port: 2182 },
      { host: '::1', port: 2181 },
    ]);
  });

  test.for(['a,b:2182/x/Y', 'a/x/Y,b:2182/x/Y/'])('with a chroot, as %j', (connect) => {
    expect(resolve({ connect })).toMatchObject({ servers: two, root: '/x/Y/zk-leader/app' });
  });

  test.for([
    'a:0',
    'a:70000',
    'a:port',
    'http://a',
    '::1',
    'a/x,b/y',
    'a/x/../y',
    'a//x',
    ',',
    2181,
  ])('as %j is refused', (connect) => {
    expect(() => resolve({ connect })).toThrow(/"connect" is .*not a connect string/);
  });
});

test('the environment fills in what is not passed', () => {
  const env = { ZK_LEADER_NAME: ' "Billing"\r', ZK_CONNECT: 'a,b:2182\r', ZK_AUTH: "'user:pass'" };
  expect(resolveSettings({ name: '' }, env)).toMatchObject({
    name: 'billing',
    servers: two,
    auth: 'user:pass',
  });
  expect(resolve({}, env).name).toBe('app');
  expect(() => resolveSettings({ name: 'app' }, { ZK_CONNECT: 'a:b' })).toThrow(
    '"ZK_CONNECT" is \'a:b\'',
  );
});

test('any setting of TLS turns it on, unless it is switched off', () => {
  const env = { ZK_TLS_CA_FILE: ' "/tls/ca.crt"\r', ZK_TLS_SERVERNAME: '' };
  expect(resolve({}, env).tls).toEqual({ caFile: '/tls/ca.crt' });
  expect([resolve({}, { ZK_TLS: ' TRUE\r' }).tls, resolve({ tls: {} }).tls]).toEqual([{}, {}]);
  expect(resolve({ tls: { ca: [Buffer.from('-----BEGIN A'), 'B'] } }, env).tls).toEqual({
    ca: '-----BEGIN A\nB',
  });
  for (const { tls } of [
    resolve({}),
    resolve({ tls: 'off' }, env),
    resolve({}, { ...env, ZK_TLS: '0' }),
  ]) {
    expect(tls).toBeUndefined();
  }
});

test('the defaults are as documented', () => {
  expect(resolve({})).toMatchObject({
    strategy: 'queue',
    leaseMs: 2000,
    sessionTimeoutMs: 10_000,
    electionDelayMs: 0,
    autoJoin: true,
    maxStallMs: 30_000,
    drainTimeoutMs: 20_000,
    standalone: false,
    member: { id: expect.stringMatching(`:${process.pid}$`), metadata: {} },
  });
});

test('numbers, flags and choices may be text', () => {
  const options = {
    leaseMs: ' 3000\r',
    maxStallMs: '"10_000"',
    drainTimeoutMs: '',
    strategy: 'Race ',
    autoJoin: 'FALSE',
    standalone: 'false',
  };
  expect(resolve(options)).toMatchObject({
    leaseMs: 3000,
    maxStallMs: 10_000,
    drainTimeoutMs: 20_000,
    strategy: 'race',
    autoJoin: false,
    standalone: false,
  });
  for (const standalone of ['0', 'no', 'off', 0, null])
    expect(resolve({ standalone }).standalone).toBe(false);
  for (const standalone of ['1', 'Yes', 'true', true])
    expect(resolve({ standalone }).standalone).toBe(true);
});

test.for([
  [
    { leaseMs: 2 },
    'ZkLeaderModule: "leaseMs" is 2, below the minimum of 500. It is in milliseconds; did you mean 2000?',
  ],
  [{ leaseMs: NaN }, '"leaseMs" is NaN, not a number of milliseconds.'],
  [{ leaseMs: '2s' }, '"leaseMs" is \'2s\', not a number of milliseconds.'],
  [{ electionDelayMs: '1.000' }, '"electionDelayMs" is \'1.000\', not a number'],
  [{ leaseMs: Infinity }, 'above the maximum'],
  [{ leaseMS: 2000 }, '"leaseMS" is not an option. The options are name, connect'],
  [{ standalone: 'maybe' }, '"standalone" is \'maybe\', not true or false.'],
  [{ strategy: 'fifo' }, "not one of 'queue', 'race'"],
  [
    { metadata: { text: 'x'.repeat(1e6) } },
    /^ZkLeaderModule: "metadata" is larger than the limit of 4096 bytes/,
  ],
  [{ metadata: { big: 1n } }, '"metadata" is not JSON'],
  [{ metadata: { roles: new Set(['web']) } }, '"metadata" is not JSON ("roles" has no form'],
  [{ metadata: [1] }, 'not an object'],
  [{ name: undefined }, '"name" is missing. Pass it, or set ZK_LEADER_NAME'],
  [{ connect: ' ' }, '"connect" is missing. Pass it, or set ZK_CONNECT'],
  [{ auth: 'hunter2' }, '"auth" is (hidden), not user:password.'],
  [{ sasl: 'hunter2' }, '"sasl" is (hidden), not user:password.'],
  [{ client: 'native', auth: 'a:b' }, `"client" is 'native', which cannot serve "auth"`],
  [{ client: 'native', tls: true }, `"client" is 'native', which cannot serve "tls"`],
  [{ tls: 'maybe' }, '"tls" is (hidden), not true or false.'],
  [{ tls: { rejectUnauthorized: false } }, '"rejectUnauthorized" is not an option'],
  [{ tls: { key: '/tls/tls.key' } }, '"key" is (hidden), not PEM'],
  [{ tls: { keyFile: '-----BEGIN KEY' } }, '"keyFile" is (hidden), not a path'],
  [{ tls: { certFile: '/tls.crt' } }, 'needs both tls.certFile and tls.keyFile'],
  [{ tls: { ca: '-----BEGIN A', caFile: '/ca.crt' } }, 'tls.ca or tls.caFile, not both'],
  [{ connect: 'zk://user:hunter2@zk' }, '"connect" is (hidden), not a connect string'],
] as const)('bad options are refused by name: %#', ([options, message]) => {
  expect(() => resolve(options)).toThrow(message);
});

describe('ZK_STANDALONE', () => {
  test.for(['true', ' "TRUE"\r', '1'])('as %j needs no other setting', (ZK_STANDALONE) => {
    expect(resolveSettings({}, { ZK_STANDALONE, ZK_CONNECT: ' ' }).standalone).toBe(true);
  });

  test('fails the boot beside an address, unless the option has decided', () => {
    const env = { ZK_STANDALONE: 'true', ZK_CONNECT: 'zk' };
    expect(() => resolveSettings({ name: 'app' }, env)).toThrow('and ZK_CONNECT is set too');
    expect(() => resolve({}, { ZK_STANDALONE: 'true' })).toThrow('and "connect" is set too');
    expect(() => resolve({}, { ZK_STANDALONE: 'maybe' })).toThrow('not true or false');
    expect(resolve({ standalone: false }, env).standalone).toBe(false);
    expect(resolve({}, { ZK_STANDALONE: 'false' }).standalone).toBe(false);
  });
});

test('any text gives a node name of its own, which is one safe path segment', () => {
  const text = fc.oneof(
    fc.string({ unit: 'binary', maxLength: 200 }),
    fc.string({ unit: fc.constantFrom('.', '/', 'a', '_', '~') }),
  );
  fc.assert(
    fc.property(text, text, (a, b) => {
      expect(nodeName(a)).toMatch(/^(?!\.\.?$)[\w.~-]{1,64}$/);
      expect(nodeName(a) === nodeName(b)).toBe(a === b);
    }),
    { seed: 1, numRuns: 1000 },
  );
});
