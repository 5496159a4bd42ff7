import { describe, inject } from 'vitest';
import { freePort } from '../../scripts/zookeeper';
import { until } from '../support/test';
import { cli, cliJson, startCli } from './cli';
import { HOSTILE_ERROR, HOSTILE_NAME, RARELY, registered } from './jobs';
import { test } from './test';

const nightly = { name: 'nightly', cron: RARELY };

/** A master knows of its term before the others can read of it. */
function announced(group) {
  const inspector = group.inspector();
  return until(() => inspector.json(`${group.root}/master`));
}

describe.concurrent('the command line', () => {
  test('shows the master, the queue and the jobs, also after the app is gone', async ({
    group,
    expect,
  }) => {
    const jobs = [{ name: 'ticks' }, { name: 'parts', options: { shards: 2 } }, nightly];
    const replicas = await group.addMany(3, { jobs });
    const status = await until(async () => {
      const found = await cliJson(group, ['status']);
      return found.jobs.filter(({ lastSuccessAt }) => lastSuccessAt).length === 2 && found;
    });

    expect(status.master).toMatchObject({ id: 'r0', term: replicas[0].last('role').token });
    expect(status.members.map(({ id, role }) => `${id} ${role}`)).toEqual([
      'r0 master',
      'r1 standby',
      'r2 standby',
    ]);
    const { out } = await until(async () => {
      const result = await cli(group, ['status', '--check']);
      return result.code === 0 && result;
    });
    expect(out).toMatch(/Master +r0 .*term \d+.*\nQueue +1\. r1 .*\n +2\. r2 /);
    expect(out).toMatch(/nightly +ok +0 0 29 2 \* \S+ +r0 +- +\d{4}-02-2\d/);
    expect(out).toMatch(/ticks +(ok|running) .* succeeded /);
    expect((await cli(group, ['history', 'parts', '--shard', '1'])).out).toMatch(
      /succeeded +\d+ms +r\d/,
    );

    await Promise.all(replicas.map((replica) => (replica.signal('SIGKILL'), replica.exited)));
    await until(async () => (await cliJson(group, ['status'])).members.length === 0);
    const down = await cli(group, ['status', '--check']);
    expect(down.code).toBe(1);
    expect(down.out).toMatch(/Master +none[^]*ticks .* (succeeded|interrupted)/);
  });

  test('only reads for a status, and loads no Nest', async ({ link, group, expect }) => {
    await group.add({ jobs: [nightly] });
    link.requests = [];
    const listModules =
      'data:text/javascript,import m from "node:module"; process.on("exit", () => console.error(Object.keys(m._cache).join("\\n")))';
    const { code, err } = await cli(group, ['status', '-c', link.connect], {}, [
      '--import',
      listModules,
    ]);

    expect(code).toBe(0);
    expect(err).toMatch('socket-connector');
    expect(err).not.toMatch(/@nestjs|rxjs/);
    // exists, getChildren, sync, a batch of getData, and the end of the session
    expect(new Set(link.requests.map(({ op }) => op))).toEqual(new Set([3, 8, 9, 22, -11]));
  });

  test('fails its check although nobody reads what it prints', async ({ group, expect }) => {
    await group.inspector().ensure(group.root);
    const { child, exited } = startCli(group, ['status', '--check']);
    child.stdout.destroy();
    expect(await exited).toEqual([1, null]);
  });

  test("keeps users' text from steering the terminal", async ({ group, expect }) => {
    const replica = await group.add({ options: { id: 'id\x1b[31m' } });
    await replica.run(
      ({ jobs }, [name, cron, text]) => jobs.add(name, cron, () => Promise.reject(new Error(text))),
      [HOSTILE_NAME, RARELY, HOSTILE_ERROR],
    );
    await registered(group, 1);
    const outputs = [await cli(group, ['trigger', HOSTILE_NAME])];
    const [entry] = await until(async () => {
      const entries = await cliJson(group, ['history', HOSTILE_NAME]);
      return entries.length > 0 && entries;
    });
    expect(entry).toMatchObject({ outcome: 'failed', error: HOSTILE_ERROR, triggered: true });

    for (const args of [
      ['status', '--check'],
      ['status', '--json'],
      ['history', HOSTILE_NAME],
      ['pause', 'x'],
    ]) {
      outputs.push(await cli(group, args));
    }
    expect(outputs.map(({ code }) => code)).toEqual([0, 1, 0, 0, 4]);
    for (const { out, err } of outputs) {
      expect(out + err).toMatch('\\u001b');
      expect((out + err).replaceAll('\n', '')).not.toMatch(/[\p{Cc}\p{Bidi_Control}]/u);
    }
  });

  test('lists what there is when a group or a job is unknown', async ({ group, expect }) => {
    const connect = `${group.connect}/${group.name}`;
    await group.add({ jobs: [nightly], options: { connect, name: 'billing' } });
    const target = { connect, name: 'billing' };
    await until(async () => (await cliJson(target, ['status'])).jobs.length > 0);

    expect(await cli(target, ['status', '--name', 'biling'])).toMatchObject({
      code: 4,
      err: expect.stringMatching(/no group "biling"\. Known groups.*: "billing"\./),
    });
    expect(await cli({ connect }, ['status'])).toMatchObject({
      code: 2,
      err: expect.stringMatching(/Pass --name.*"billing"/),
    });
    expect(await cli(target, ['trigger', 'nighty'])).toMatchObject({
      code: 4,
      err: expect.stringMatching('no job "nighty". Known jobs: "nightly".'),
    });
    const typed = { connect: ` "${connect}"\r\n`, name: "'Billing' \r" };
    expect((await cli(typed, ['HISTORY', '"nightly"\r'])).out).toBe(
      'Job "nightly" has not run yet.\n',
    );
  });

  test('says that a record is damaged, and not that there is no such job', async ({
    group,
    expect,
  }) => {
    const app = await group.add({ handlers: [{ name: 'report' }] });
    await app.run(({ jobs }) => jobs.schedule('a', { handler: 'report', cron: '0 0 1 1 *' }));
    await group.inspector().put(`${group.root}/schedules/a`, 'oops');
    expect(await cli(group, ['history', 'a'])).toMatchObject({
      code: 1,
      err: expect.stringContaining('The record of job "a" is damaged.'),
    });
  });

  test('hands over to the next in the queue, and never to nobody', async ({ group, expect }) => {
    const master = await group.add();
    await announced(group);
    expect(await cli(group, ['handover'])).toMatchObject({
      code: 1,
      err: expect.stringMatching('no standby'),
    });
    expect(master.isLeader).toBe(true);

    const [standby] = await group.addMany(1);
    expect(await cliJson(group, ['handover'])).toMatchObject({
      from: { id: 'r0' },
      to: { id: 'r1' },
    });
    await until(() => standby.isLeader && !master.isLeader);
  });

  test('prunes only old jobs that nobody knows', async ({ group, expect }) => {
    const replica = await group.add({ jobs: [nightly, { name: 'dropped', cron: RARELY }] });
    const inspector = await registered(group, 2);
    const prune = async (...args) => (await cliJson(group, ['prune', ...args])).jobs;
    await replica.run(({ jobs }) => jobs.remove('dropped'));
    await until(async () => (await prune('--older-than', '0', '--dry-run')).length > 0);

    expect((await cli(group, ['status'])).out).toMatch(/dropped +unowned/);
    expect(await prune()).toEqual([]);
    expect(await prune('--older-than', ' 5 Minutes')).toEqual([]);
    expect(await prune('--older-than=1ms')).toEqual(['dropped']);
    expect(await inspector.children(`${group.root}/jobs`)).toEqual(['nightly']);

    replica.signal('SIGKILL');
    await until(async () => (await inspector.children(`${group.root}/members`)).length === 0);
    expect(await cli(group, ['prune', '--older-than', '0'])).toMatchObject({
      code: 1,
      err: expect.stringMatching('no members'),
    });
    expect((await cli(group, ['trigger', 'nightly'])).out).toMatch('no member can run it');
    expect(await prune('--older-than', '0', '--force')).toEqual(['nightly']);
  });

  test('watches through a failover and an outage', async ({ link, group, expect }) => {
    const [master] = await group.addMany(2);
    const run = startCli(group, ['status', '--watch', '--json', '--connect', link.connect]);
    const last = () => JSON.parse(run.out.split('\n').at(-2) ?? '{}');

    await until(() => last().master?.id === 'r0');
    master.signal('SIGKILL');
    await until(() => last().master?.id === 'r1');
    link.silence();
    await until(() => last().stale);
    expect(last().master.id).toBe('r1');
    link.heal();
    await until(() => last().stale === undefined);
    run.child.kill('SIGINT');
    expect(await run.exited).toEqual([0, null]);
  });

  test('needs the secret of a closed group, and never shows it', async ({ group, expect }) => {
    const auth = 'ops:s3cret';
    await group.add({ jobs: [nightly], options: { auth } });
    const inspector = await registered(group, 1, { auth });

    for (const args of [['status'], ['status', '--watch'], ['pause', 'nightly'], ['doctor']]) {
      const { code, out, err } = await cli(group, args, { ZK_AUTH: 'ops:wr0ng' });
      expect([code, out + err]).toEqual([5, expect.stringMatching('ZK_AUTH')]);
      expect(out + err).not.toMatch('wr0ng');
    }
    expect((await cli(group, ['pause', 'nightly'], { ZK_AUTH: auth })).code).toBe(0);
    expect(await inspector.request({ op: 'is-open', path: `${group.root}/commands` })).toBe(false);
  });

  test('does not lock the app out of an open group when ZK_AUTH is set', async ({
    group,
    expect,
  }) => {
    await group.add({ jobs: [nightly] });
    const inspector = await registered(group, 1);
    const env = { ZK_AUTH: 'other:group' };
    for (const args of [['status'], ['pause', 'nightly']]) {
      expect((await cli(group, args, env)).code).toBe(0);
    }
    expect((await cli(group, ['doctor'], env)).out).toMatch(/warning +access +ZK_AUTH is set/);

    for (const path of await inspector.tree(group.root)) {
      expect([path, await inspector.request({ op: 'is-open', path })]).toEqual([path, true]);
    }
  });

  test('gives up on a server that refuses or stays silent', async ({ link, expect }) => {
    link.silence();
    const refusing = `127.0.0.1:${await freePort()}`;
    const results = await Promise.all([
      cli({ connect: refusing, name: 'any' }, ['status']),
      cli({ connect: link.connect, name: 'any' }, ['status', '--watch']),
      cli({ connect: refusing, name: 'any' }, ['doctor']),
    ]);
    for (const { code, out, err } of results) {
      expect([code, out + err]).toEqual([
        3,
        expect.stringMatching(/127\.0\.0\.1:\d+ is unreachable/),
      ]);
    }
  });
});

describe.concurrent('doctor', () => {
  const resultsOf = ({ checks }) => checks.map(({ check, result }) => `${check} ${result}`);

  test('passes a sound group, and warns of a server that is down', async ({ group, expect }) => {
    // So long that no busy machine makes a write look slow.
    const lease = ['--lease-ms', '600000'];
    await group.add({ options: { leaseMs: 3000 } });
    await announced(group);
    const connect = `127.0.0.1:${await freePort()},${group.connect}`;
    const report = await cliJson(group, ['doctor', '--connect', connect, ...lease]);
    expect(resultsOf(report)).toEqual([
      'server warning',
      'server ok',
      'session ok',
      'connections ok',
      'access ok',
      'latency ok',
      'clock ok',
      'master ok',
    ]);
    expect(report.ok).toBe(true);
  });

  test('finds a clamped timeout, a wrong clock and a frozen master', async ({ group, expect }) => {
    const [master] = await group.addMany(1, {
      options: { leaseMs: 1000, sessionTimeoutMs: 40_000 },
    });
    await announced(group);
    master.signalHost('SIGSTOP');
    const skew = 'data:text/javascript,const { now } = Date; Date.now = () => now() - 300000';
    const args = ['doctor', '--json', '--session-timeout-ms', '60000'];
    const { code, out } = await until(async () => {
      const result = await cli(group, args, {}, ['--import', skew]);
      return result.out.includes('has not renewed') && result;
    });

    const report = JSON.parse(out);
    const finding = (name) => report.checks.find(({ check }) => check === name);
    expect(code).toBe(1);
    expect(finding('session')).toMatchObject({
      result: 'warning',
      measured: { grantedMs: 40_000 },
    });
    expect(finding('clock')).toMatchObject({
      result: 'failed',
      detail: expect.stringMatching('behind'),
    });
    expect(finding('clock').measured.aheadMs).toBeCloseTo(-300_000, -4);
  });

  test('judges the latency against the lease', async ({ expect }) => {
    const { judgeLatency } = await import('#lib/cli/findings');
    expect(judgeLatency([2, 3, 250], 2000).result).toBe('ok');
    expect(judgeLatency([2, 3, 400], 2000)).toMatchObject({
      result: 'warning',
      detail: expect.stringMatching('raise leaseMs to 3500'),
    });
    expect(judgeLatency([510, 520, 530], 2000).result).toBe('failed');
  });
});

describe.concurrent('arguments', () => {
  const target = () => ({ connect: inject('connect'), name: 'any' });

  test.for<any>([
    ['stats', 'The commands are status, history'],
    ['constructor', 'no command "constructor"'],
    ['status --dry-run', 'status has no option "dry-run"'],
    ['status billing', 'named with --name'],
    ['status --watch --check', 'cannot go with --watch'],
    ['status --name', 'argument missing'],
    ['status --connect zk1:99999', 'not a connect string'],
    ['status --connect ops:s3cret@zk1', '(hidden)'],
    ['status --auth ops:s3cret', 'Set ZK_AUTH'],
    ['status --sasl ops:s3cret', 'Set ZK_SASL'],
    ['status --tls', 'Set ZK_TLS=true'],
    ['trigger', 'Name the job'],
    ['pause two words', 'Quote a name'],
    ['prune --older-than 30', 'not a time with a unit'],
    ['history job --shard first', '"shard" is \'first\', not a number'],
    ['doctor --lease-ms 2', 'did you mean 2000?'],
  ])('"%s" is refused with the cause', async ([line, cause], { expect }) => {
    const { code, out, err } = await cli(target(), line.split(' '));
    expect({ code, out }).toEqual({ code: 2, out: '' });
    expect(err).toContain(cause);
    expect(err).not.toContain('s3cret');
  });

  test('help and the version need no server', async ({ expect }) => {
    expect((await cli({}, ['--help'])).out).toMatch(/Commands:[^]*doctor[^]*Exit codes:/);
    expect((await cli({}, ['help', 'prune'])).out).toMatch('--older-than <time>');
    expect((await cli({}, ['--version'])).out).toMatch(/^\d+\.\d+\.\d+/);
    expect(await cli({}, [])).toMatchObject({ code: 2, err: expect.stringMatching('Usage') });
    expect((await cli({}, ['status'])).err).toMatch('Pass --connect or set ZK_CONNECT');
  });
});
