/** Runtimes on which a keeper cannot start, or needs care. */
import { execFileSync } from 'node:child_process';
import { describe, expect, vi } from 'vitest';
import { keeperCommand } from '#lib/link/keeper-command';
import { HAS_NATIVE } from '../support/native';
import { processField } from '../support/replica-process';
import { test } from '../support/test';

const PERMISSION = process.allowedNodeEnvironmentFlags.has('--permission')
  ? '--permission'
  : '--experimental-permission';

describe.concurrent('the boot fails, naming the cause,', () => {
  const cases = {
    'without leave for child processes': [
      { execArgv: [PERMISSION, '--allow-fs-read=*'] },
      'Pass --allow-child-process',
    ],
    'under Bun': [{ setUp: () => (process.versions.bun = '1') }, 'this is Bun'],
    'on a Node.js that lacks what it calls': [
      { setUp: () => Reflect.deleteProperty(process, 'getBuiltinModule') },
      'is too old. Use 20.19, 22.3 or later',
    ],
    'when the program is gone': [
      { setUp: () => (process.execPath = '/no/node') },
      /keeper process cannot start: .*ENOENT/,
    ],
    'when the keeper ends at once': [
      { setUp: ({ load }) => (load('#lib/keeper/source').KEEPER_SOURCE = 'process.exit(7)') },
      'keeper process cannot start: exit code 7',
    ],
    "when the keeper's clock starts anew": [
      {
        setUp: ({ load }) => {
          const source = load('#lib/keeper/source');
          source.KEEPER_SOURCE = `process.hrtime = () => [0, performance.now() * 1e6]; ${source.KEEPER_SOURCE}`;
        },
      },
      "its monotonic clock is not the app's",
    ],
    'when the native client is asked for and is not there': [
      {
        options: { client: 'native' },
        setUp: ({ load }) => (load('#lib/zookeeper/native/binding').findBinding = () => {}),
      },
      'the "zookeeper" package cannot be loaded (it is not installed)',
    ],
  };
  test.for(Object.keys(cases))('%s', async (name, { group, expect }) => {
    await expect(group.add(cases[name][0])).rejects.toThrow(cases[name][1]);
    expect(await group.replicas[0].exited).toEqual([1, null]);
    expect(group.all('led')).toEqual([]);
  });
});

test('the native client is the default where it is built', async ({ group, expect }) => {
  const [master] = await group.addMany(1);
  expect(master.logs[0]).toMatch(HAS_NATIVE ? '(native client)' : '(socket client)');
});

test("the keeper has none of the app's variables but those that it needs", async ({
  group,
  expect,
}) => {
  const env = {
    LOGIN: 'billing:s3cr3t',
    DATABASE_URL: 'postgres://app:s3cr3t@db',
    RES_OPTIONS: 'ndots:1',
  };
  const [master] = await group.addMany(1, { env });
  const environment = processField(master.keeperPid(), 'environ');
  expect(environment).toMatch('RES_OPTIONS=ndots:1');
  expect(environment.includes('s3cr3t')).toBe(false);
});

test('on Windows the keeper is detached, so that it outlives the app', async ({
  group,
  expect,
}) => {
  const replica = await group.add({ setUp: ({ define, load }) => define('load', [], load) });
  const detached = await replica.run(({ gated }) =>
    ['linux', 'win32'].map((value) => {
      Object.defineProperty(process, 'platform', { value });
      return gated.load('#lib/link/keeper-command').keeperCommand({}).options.detached;
    }),
  );
  expect(detached).toEqual([false, true]);
});

test.for([
  '--tls-cipher-list=AES256-SHA:AES128-SHA',
  '--tls-cipher-list="AES256-SHA AES128-SHA"',
  '"--tls-cipher-list=AES256-SHA AES128-SHA"',
  '--tls-cipher-list AES256-SHA:AES128-SHA',
])('a keeper with TLS has the ciphers of %s in NODE_OPTIONS, and no other option', (flag) => {
  vi.stubEnv('NODE_OPTIONS', `--require "/no such/file" ${flag} --require /no/other`);
  const { args, options } = keeperCommand({ tls: {} } as any);
  vi.unstubAllEnvs();
  const input = `console.log(require('node:tls').DEFAULT_CIPHERS)`;
  const ciphers = execFileSync(process.execPath, args, { env: options.env, input });
  expect(String(ciphers)).toMatch(/^AES256-SHA[: ]AES128-SHA\n$/);
});
