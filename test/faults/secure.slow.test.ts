/** TLS and SASL, in the app and the command line. */
import { copyFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, inject } from 'vitest';
import { Authority } from '../../scripts/certificates';
import { startSaslZooKeeper } from '../../scripts/secure-zookeeper';
import { freePort, ZooKeeperServer } from '../../scripts/zookeeper';
import { cli } from '../operate/cli';
import { CLIENTS } from '../support/native';
import { processField } from '../support/replica-process';
import { test, until } from '../support/test';

const [secure, guarded] = [inject('tls'), inject('sasl')];
const stranger = new Authority();
afterAll(() => stranger.dispose());

const variablesOf = ({ caFile, certFile, keyFile }: any) => ({
  ZK_TLS_CA_FILE: caFile,
  ZK_TLS_CERT_FILE: certFile,
  ZK_TLS_KEY_FILE: keyFile,
});
const tlsWith = (changes) => ({
  ZK_CONNECT: secure.connect,
  ...variablesOf({ ...secure.tls, ...changes }),
});
const keyLine = readFileSync(secure.tls.keyFile, 'utf8').split('\n')[1];
const SECRETS = new RegExp(`s3cr3t|ph4ase|wr0ng|${keyLine.replaceAll('+', '.')}`);

describe.concurrent('a group runs, and the command line sees it,', () => {
  const pemOf = (file) => readFileSync(file, 'utf8').replaceAll('\n', '\\n');
  const { caFile, certFile, keyFile } = secure.tls;
  const cases = {
    'over mutual TLS, with PEM on one line': [
      'socket client, TLS',
      {
        ZK_CONNECT: secure.connect,
        ZK_TLS_CA: pemOf(caFile),
        ZK_TLS_CERT: pemOf(certFile),
        ZK_TLS_KEY: pemOf(keyFile),
      },
    ],
    'with an encrypted key, trusting NODE_EXTRA_CA_CERTS': [
      'socket client, TLS',
      {
        ...tlsWith({ ...secure.encrypted, caFile: '' }),
        ZK_TLS_PASSPHRASE: 'ph4ase',
        NODE_EXTRA_CA_CERTS: caFile,
      },
    ],
    'over SASL': ['socket client, SASL', { ZK_CONNECT: guarded.connect, ZK_SASL: guarded.sasl }],
  };
  test.for(Object.keys(cases))('%s', async (name, { group, expect }) => {
    const [label, env] = cases[name];
    const options = { connect: env.ZK_CONNECT };
    const [master, standby] = await group.addMany(2, { env, options, jobs: [{ name: 'job' }] });
    await group.nextStarts(1);
    const doctor = await cli(group, ['doctor'], env);
    const processes = ['args', 'environ'].map((field) => processField(master.keeperPid(), field));
    master.signal('SIGKILL');
    await until(() => standby.last('start'));

    expect(master.logs[0]).toBe(`Connected to ZooKeeper at ${env.ZK_CONNECT} (${label}).`);
    expect(doctor.out).toMatch(`answers (${label})`);
    expect(doctor.out).toMatch(env.ZK_SASL ? 'has access control' : 'open to anyone');
    expect(processes[0]).toMatch('nestjs-zk-leader-keeper');
    expect(JSON.stringify([group.events, doctor, processes])).not.toMatch(SECRETS);
  });
});

describe.concurrent('the boot and doctor give the cause and the fix for', () => {
  async function expectRefusal({ group, expect }, env, message, client?) {
    const options = { connect: env.ZK_CONNECT, client };
    const error = await group.add({ env, options }).catch((failure) => failure);
    const { code, out } = await cli(group, ['doctor'], env);
    expect(error.message).toMatch(message);
    expect([code, out]).toEqual([5, expect.stringMatching(message)]);
    expect(JSON.stringify([error.message, out, group.events])).not.toMatch(SECRETS);
  }

  const foreign = stranger.issue('foreign');
  const cases = {
    'an unknown authority': [
      { ...tlsWith({ caFile: stranger.caFile }), NODE_TLS_REJECT_UNAUTHORIZED: '0' },
      /not trusted .*ZK_TLS_CA_FILE/,
    ],
    'a wrong name': [
      { ...tlsWith({}), ZK_TLS_SERVERNAME: 'zk.example' },
      /for another name .*zk.example.*ZK_TLS_SERVERNAME/,
    ],
    'no client certificate': [
      tlsWith({ certFile: '', keyFile: '' }),
      /wants a client certificate.*ZK_TLS_CERT_FILE/,
    ],
    'a foreign client certificate': [tlsWith(foreign), /wants a client certificate that it trusts/],
    'a key of another certificate': [tlsWith({ keyFile: foreign.keyFile }), /key belongs to it/],
    'a wrong passphrase': [
      { ...tlsWith(secure.encrypted), ZK_TLS_PASSPHRASE: 'wr0ng' },
      /cannot be used .*ZK_TLS_PASSPHRASE/,
    ],
    'a missing file': [tlsWith({ caFile: '/no/ca.crt' }), /\/no\/ca.crt of tls.caFile .*ENOENT/],
    'a key in place of its path': [tlsWith({ keyFile: keyLine }), /the file of tls.keyFile/],
    'a file that is no PEM': [tlsWith({ caFile: require.resolve('./format-1.json') }), /not PEM/],
    'TLS to a plain port': [
      { ...tlsWith({}), ZK_CONNECT: inject('connect') },
      /has no TLS. Connect to its secureClientPort/,
    ],
    'a wrong SASL password': [
      { ZK_CONNECT: guarded.connect, ZK_SASL: 'billing:wr0ng' },
      /refused the SASL user or password.*ZK_SASL/,
    ],
    'SASL to a server that has none': [
      { ZK_CONNECT: inject('connect'), ZK_SASL: guarded.sasl },
      /offers no SASL DIGEST-MD5/,
    ],
  };
  test.for(Object.keys(cases))('%s', (name, { group, expect }) =>
    expectRefusal({ group, expect }, cases[name][0], cases[name][1]),
  );

  test.for(CLIENTS)('a TLS port, with the %s client', (client, { group, expect }) =>
    expectRefusal({ group, expect }, { ZK_CONNECT: secure.connect }, /wants TLS.*ZK_TLS/, client),
  );

  test.for(CLIENTS)('a server that demands SASL, with the %s client', (client, { group, expect }) =>
    expectRefusal({ group, expect }, { ZK_CONNECT: guarded.connect }, /demands .*ZK_SASL/, client),
  );

  test.for([
    [
      'lacks the provider for auth',
      ['DigestAuthenticationProvider.enabled=false'],
      /digest is switched off/,
    ],
    [
      'enforces another scheme',
      [
        'enforce.auth.enabled=true',
        'enforce.auth.schemes=sasl',
        'authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider',
      ],
      /enforces another scheme/,
    ],
  ] as const)(
    'a server that %s',
    async ([, settings, message], { group, expect, onTestFinished }) => {
      const server = await new ZooKeeperServer(await freePort(), [...settings]).start();
      onTestFinished(() => server.dispose());
      await expectRefusal(
        { group, expect },
        { ZK_CONNECT: server.connect, ZK_AUTH: 'billing:secret' },
        message,
      );
    },
  );

  test('a server that wants Kerberos', async ({ group, expect, onTestFinished }) => {
    // As an acceptor it asks no key distribution centre.
    const server = await startSaslZooKeeper(
      'com.sun.security.auth.module.Krb5LoginModule required isInitiator=false useKeyTab=true keyTab="/dev/null" storeKey=true principal="zookeeper/localhost@EXAMPLE.TEST"',
    );
    onTestFinished(() => server.dispose());
    const env = { ZK_CONNECT: server.connect, ZK_SASL: guarded.sasl };
    await expectRefusal(
      { group, expect },
      env,
      /wants Kerberos, which is not supported.*fips-mode=false/,
    );
  });
});

describe.concurrent('a master', () => {
  test('keeps its term through cut TLS connections, each with the files as they are then', async ({
    group,
    relay,
    expect,
  }) => {
    const link = await relay(secure.connect);
    const files = {
      certFile: join(stranger.folder, 'live.crt'),
      keyFile: join(stranger.folder, 'live.key'),
    };
    const rotateTo = (identity) => {
      for (const part of Object.keys(files)) copyFileSync(identity[part], files[part]);
    };
    rotateTo(secure.tls);
    const tls = { ...secure.tls, ...files, passphrase: 'ph4ase' };
    const [master] = await group.addMany(1, {
      options: { connect: link.connect, tls, leaseMs: 8000 },
    });
    const connections = () => master.logs.filter((line) => line.startsWith('Connected')).length;
    const cut = async () => {
      const before = connections();
      link.reset();
      await until(() => connections() > before);
    };
    for (let count = 0; count < 5; count++) await cut();

    rotateTo(stranger.issue('rotated'));
    link.reset();
    await until(() => master.logs.some((line) => line.includes('wants a client certificate')));
    rotateTo(secure.encrypted);
    await cut();
    expect(master.logs.filter((line) => /(Now|No longer) master/.test(line))).toHaveLength(1);
  });

  test('closes its group to another SASL user', async ({ group, expect }) => {
    await group.addMany(1, { options: guarded });
    const { code, err } = await cli(group, ['status'], {
      ZK_CONNECT: guarded.connect,
      ZK_SASL: 'other:密码',
    });
    expect([code, err]).toEqual([5, expect.stringMatching('access denied')]);
  });
});
