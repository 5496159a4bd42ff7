/** Trouble with ZooKeeper itself. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe } from 'vitest';
import { freePort } from '../../scripts/zookeeper';
import { Group } from '../support/group';
import { doubledTicks, twoMasters } from '../support/history';
import { ROOT } from '../support/paths';
import { test, until } from '../support/test';

describe.concurrent('when ZooKeeper', () => {
  test('is down at boot, the sample app serves as a standby, and leads once it is up', async ({
    server,
    expect,
    onTestFinished,
  }) => {
    await server.kill();
    const port = await freePort();
    const ledger = mkdtempSync(join(tmpdir(), 'ledger-'));
    const env = {
      ...process.env,
      PORT: `${port}`,
      ZK_CONNECT: server.connect,
      LEDGER_DIR: ledger,
    };
    const app = spawn(process.execPath, [join(ROOT, 'build/sample-app/main.js')], {
      env,
      stdio: 'ignore',
    });
    onTestFinished(async () => {
      if (app.kill('SIGKILL')) await once(app, 'exit');
      rmSync(ledger, { recursive: true });
    });
    const point = () =>
      fetch(`http://127.0.0.1:${port}/point/master`).then((response): any => response.json());

    expect(await until(() => point().catch(() => {}))).toEqual({
      id: `replica-${port}`,
      isMaster: false,
      master: null,
    });
    server.launch();
    await until(async () => (await point()).isMaster);
    expect((await point()).master).toMatchObject({ id: `replica-${port}`, port });
  });

  test('is down for longer than a session, nobody leads, and then one does', async ({
    ownGroup: group,
    server,
    expect,
  }) => {
    const replicas = await group.addMany(3, {
      options: { sessionTimeoutMs: 4000 },
      jobs: [{ name: 'job', options: { missed: 'all' } }],
    });
    await group.nextStarts(1);
    await server.kill();
    await until(() => replicas.every((replica) => replica.last('state').connection === 'lost'));
    expect(replicas.filter(({ isLeader }) => isLeader)).toEqual([]);
    await expect(replicas[1].run(({ jobs }) => jobs.list())).rejects.toThrow('not connected');
    // Its node lingers after the restart, at the head of the queue.
    replicas[0].signalHost('SIGKILL');

    await server.start();
    const master = await group.master();
    await until(() => master.last('start')?.tick > Date.now() - 2000);
    const ticks = group.all('start').map(({ tick }) => tick);
    expect(ticks).toEqual(ticks.map((_, index) => ticks[0] + index * 1000));
    const states = replicas[1].all('state').map(({ connection }) => connection);
    expect([...new Set(states)]).toEqual(['connected', 'suspended', 'lost']);
    expect(replicas.map(({ output }) => output).join('')).toBe('');
  });

  test('is frozen, app.close() still returns and the process ends', async ({
    ownGroup: group,
    server,
    expect,
  }) => {
    const master = await group.add({ jobs: [{ name: 'job', workMs: 500 }] });
    await group.nextStarts(1);
    server.signal('SIGSTOP');
    await master.run(({ app }) => app.close());
    expect(await master.exited).toEqual([0, null]);
  });

  test.for(['comes back empty', 'has the group deleted'])(
    '%s, there is a new election and no backlog',
    async (fault, { server, expect, onTestFinished }) => {
      // Its own checks: tokens start again on an empty server.
      const group = new Group(server.connect, {
        jobs: [
          { name: 'job', options: { missed: 'all' } },
          { name: 'sharded', options: { shards: 3 } },
        ],
      });
      onTestFinished(() => group.dispose());
      const [master] = await group.addMany(3);
      await group.nextStarts(12, 'sharded');
      if (fault === 'comes back empty') {
        await server.kill();
        server.wipe();
        await server.start();
      } else {
        await group.inspector().deleteAll(group.root);
      }
      await until(() => master.all('role').length > 1);
      const term = await until(() => group.all('role').filter(({ isLeader }) => isLeader)[1]);
      const first = await until(() => group.all('start', 'job').find(({ at }) => at > term.at));
      const termBeganAtMs = first.wallMs - (first.at - term.at);

      // After a delete, the old master may have registered the job anew before its term ended.
      const lastBefore = group.all('start', 'job').findLast(({ at }) => at < term.at);
      expect(first.tick).toBeGreaterThan(
        fault === 'comes back empty' ? termBeganAtMs - 100 : lastBefore.tick,
      );
      await until(async () => (await master.run(({ leader }) => leader.members())).length === 3);
      await group.nextStarts(6, 'sharded');
      expect(/tokens have fallen from \d+ to \d+. Reset/.test(master.logs.join())).toBe(
        fault === 'comes back empty',
      );
      expect([twoMasters(group.events), doubledTicks(group.events)]).toEqual([[], []]);
    },
  );
});
