/** Servers that limit a client's connections, or a group's znodes. */
import { describe } from 'vitest';
import { freePort, ZooKeeperServer } from '../../scripts/zookeeper';
import { cliJson } from '../operate/cli';
import { Group } from '../support/group';
import { test, until } from '../support/test';

const YEARLY = '0 0 1 1 *';

async function groupOnServerWith(setting: string, onTestFinished) {
  const server = await new ZooKeeperServer(await freePort(), [setting]).start();
  const group = new Group(server.connect);
  onTestFinished(() => group.dispose().then(() => server.dispose()));
  return group;
}

describe.concurrent('under maxClientCnxns', () => {
  test.for([
    { limit: 2, result: 'warning' },
    { limit: 3, result: 'ok' },
  ])(
    'of $limit, a lock outlasts a blocked loop, or else the log and doctor say why not',
    async ({ limit, result }, { expect, onTestFinished }) => {
      const group = await groupOnServerWith(`maxClientCnxns=${limit}`, onTestFinished);
      const before = await cliJson(group, ['doctor']);
      expect(before.checks).toContainEqual(
        expect.objectContaining({ check: 'connections', result }),
      );

      const replica = await group.add({ options: { sessionTimeoutMs: 4000 } });
      const outcome = await replica.run(({ locks, block }) =>
        locks.withLock('lock', () => (block(7000), 'kept')).catch(({ name }) => name),
      );
      const isEnough = result === 'ok';
      expect(outcome).toBe(isEnough ? 'kept' : 'UnavailableError');
      await until(() => isEnough || /three connections.*maxClientCnxns/.test(replica.logs.join()));

      await replica.reconnected();
      const beside = JSON.stringify(await cliJson(group, ['doctor']));
      expect(beside).toMatch(isEnough ? 'takes enough' : 'maxClientCnxns');
    },
  );
});

describe.concurrent('at the hard limit of a quota', () => {
  /** `unit` is the word in ZooKeeper's own record of a quota. */
  async function fullGroup(unit: 'count' | 'byte', onTestFinished) {
    const group = await groupOnServerWith('enforceQuota=true', onTestFinished);
    const [master, standby] = await group.addMany(2, { handlers: [{ name: 'report' }] });
    const call = (method, ...args) =>
      standby.run(({ jobs }, given) => jobs[given.method](...given.args), { method, args });
    const store = (name, timing: object = { cron: YEARLY }) =>
      call('schedule', name, { handler: 'report', ...timing });
    await store('often', { everyMs: 1000 });
    await until(() => master.last('end'));

    const [inspector, quota] = [group.inspector(), `/zookeeper/quota${group.root}`];
    await inspector.ensure(quota);
    const limit = `count=-1,bytes=-1=;${unit}HardLimit=${unit === 'count' ? 60 : 12_000}`;
    await inspector.create(`${quota}/zookeeper_limits`, limit);
    await inspector.create(`${quota}/zookeeper_stats`, 'count=0,bytes=0');
    for (let count = 0; count < 100; count++) {
      const refusal = await store(`s${count}`).catch((error) => error.message);
      if (refusal) return { master, call, store, refusal };
    }
    throw new Error('The server does not enforce the quota.');
  }

  test.for(['count', 'byte'] as const)(
    'of %ss, the refusal names the quota, and removing schedules makes room',
    async (unit, { expect, onTestFinished }) => {
      const { call, store, refusal } = await fullGroup(unit, onTestFinished);
      expect(refusal).toMatch('quota');
      const names = ['s0', 's1', 's2', 's3', 's4', 's5', 's6', 's7'];
      for (const name of names) expect(await call('unschedule', name)).toBe(true);
      await store('one more');
      expect(await call('get', 'one more')).toMatchObject({ state: 'ok' });
    },
  );

  test('of counts, the owner obeys edits, and claims in their batches go on', async ({
    expect,
    onTestFinished,
  }) => {
    const { master, call } = await fullGroup('count', onTestFinished);
    await call('pause', 's0');
    await call('trigger', 's0');
    await until(() => master.last('end') && master.all('end', 's0').length === 1);

    const ticksBefore = master.all('end', 'often').length;
    master.post(async ({ jobs }) => {
      for (let turn = 0; turn < 1e5; turn++) await jobs[turn % 2 ? 'pause' : 'resume']('s1');
    });
    await until(() => master.all('end', 'often').length >= ticksBefore + 3);
    expect(master.logs.join()).not.toMatch(/refused|quota/);
  });
});
