import { execFileSync } from 'node:child_process';
import { describe } from 'vitest';
import { termsOf } from '../support/history';
import { isAlive, processField } from '../support/replica-process';
import { test, until } from '../support/test';

describe.concurrent('a standby takes over', () => {
  const faults = {
    'app.close()': [(master) => master.post(({ app }) => app.close()), 'handed over'],
    'SIGTERM with shutdown hooks': [(master) => master.signal('SIGTERM'), 'handed over'],
    'SIGTERM without shutdown hooks': [(master) => master.signal('SIGTERM'), 'died'],
    'Ctrl-C to the whole process group': [(master) => master.signalHost('SIGINT'), 'handed over'],
    'kill -9': [(master) => master.signal('SIGKILL'), 'died'],
    'an uncaught exception': [
      (master) =>
        master.post(() => {
          setImmediate(() => JSON.parse('{'));
        }),
      'died',
    ],
  };

  test.for(Object.keys(faults))(
    'after %s, and nothing of the master is left',
    async (name, { group, expect }) => {
      const [inject, reason] = faults[name];
      const [master, standby] = await group.addMany(2, {
        shutdownHooks: !name.includes('without'),
      });
      const keeper = master.keeperPid();
      inject(master);
      await until(() => standby.isLeader);
      await master.exited;
      await until(() => !isAlive(keeper));

      expect(standby.logs.at(-1)).toMatch(`: "r0" ${reason}.`);
      // Closed, not left to expire: that would take 10 s more.
      expect(await group.inspector().children(`${group.root}/members`)).toHaveLength(1);
      if (!name.includes('exception')) expect(master.output).toBe('');
    },
  );

  test('after the app and its keeper are both killed', async ({ group, expect }) => {
    const [master, standby] = await group.addMany(2);
    master.signalHost('SIGKILL');
    await until(() => standby.isLeader);
    expect(standby.logs.at(-1)).toMatch('"r0" went silent');
    await until(async () => (await standby.run(({ leader }) => leader.members())).length === 1);
  });

  test.for(['frozen', 'cut off'])(
    'from a master that is %s, which never leads beside it',
    async (fault, { group, expect }) => {
      const [master, standby] = await group.addMany(2, { linked: true, probeMs: 1 });
      if (fault === 'frozen') master.signalHost('SIGSTOP');
      else master.link.silence();
      await until(() => standby.last('led'));
      const answer = master.run(({ leader }) => leader.isLeader);
      if (fault === 'frozen') master.signalHost('SIGCONT');
      expect(await answer).toBe(false);

      master.link.heal();
      await until(() => master.last('state').master === 'r1');
      expect(termsOf(group.events).map(({ replica }) => replica)).toEqual(['r0', 'r1']);
      expect(master.all('role').map(({ isLeader }) => isLeader)).toEqual([true, false]);
    },
  );

  test('only after electionDelayMs when the master died, and without it after a handover', async ({
    group,
    expect,
  }) => {
    const [first, second] = await group.addMany(2, { options: { electionDelayMs: 3_600_000 } });
    await first.run(({ leader }) => leader.stepDown());
    await until(() => second.isLeader);
    second.signal('SIGKILL');
    await until(() => first.last('state').master === undefined);
    expect(await first.run(({ leader }) => leader.awaitLeadership({ timeoutMs: 2500 }))).toBe(
      false,
    );
    await (await group.add()).run(({ leader }) => leader.awaitLeadership());
  });

  test.for(['queue', 'race'])(
    'each time a master is stopped, under %s',
    async (strategy, { group, expect }) => {
      const replicas = await group.addMany(5, { options: { strategy }, shutdownHooks: true });
      const gone = [];
      while (gone.length < replicas.length) {
        const master = await group.master(...gone);
        await until(() => master.last('led'));
        gone.push(master);
        master.signal(gone.length % 2 ? 'SIGTERM' : 'SIGKILL');
      }
      const order = termsOf(group.events).map(({ replica }) => replica);
      expect(strategy === 'queue' ? order : order.toSorted((a, b) => a.localeCompare(b))).toEqual([
        'r0',
        'r1',
        'r2',
        'r3',
        'r4',
      ]);
    },
  );

  test('when the master and the next three in line are lost together', async ({
    group,
    expect,
  }) => {
    const replicas = await group.addMany(5, { options: { sessionTimeoutMs: 40_000 } });
    for (const replica of replicas.slice(0, 4)) replica.signalHost('SIGKILL');
    await until(() => replicas[4].isLeader);
    // It did not wait for their sessions.
    expect(await group.inspector().children(`${group.root}/members`)).toHaveLength(5);
  });

  test('ahead of one whose loop is blocked', async ({ group, expect }) => {
    const [master, blocked, third] = await group.addMany(3);
    // A keeper takes its app for blocked once it has missed three pulses of 500 ms.
    blocked.post(({ block, report }) => (block(2000), report('blocked'), block(Infinity)));
    await until(() => blocked.last('blocked'));
    master.signal('SIGKILL');
    await until(() => third.isLeader);
    expect(third.logs.at(-1)).toMatch('"r0" died');
  });

  test('from an app whose keeper is stuck for longer than the lease', async ({ group, expect }) => {
    const [master, standby] = await group.addMany(2, { options: { leaseMs: 1000 } });
    process.kill(master.keeperPid(), 'SIGSTOP');
    await until(() => master.last('state').master === 'r1');
    expect([master.isLeader, standby.isLeader]).toEqual([false, true]);
  });

  test('from an app whose loop is blocked for good', async ({ group, expect }) => {
    const [master, standby] = await group.addMany(2, { options: { maxStallMs: 3000 } });
    master.post(({ block }) => block(Infinity));
    await until(() => standby.isLeader);
    expect(isAlive(master.keeperPid())).toBe(true);
  });
});

describe.concurrent('the master stays', () => {
  test('through 8 s of a blocked loop, in the same term, with no emission', async ({
    group,
    expect,
  }) => {
    const [master, standby] = await group.addMany(2);
    const [before, during] = await master.run(({ leader, block }) => {
      const token = leader.fencingToken;
      block(8000);
      return [token, leader.isLeader];
    });
    expect(during).toBe(true);
    expect(await until(() => master.run(({ leader }) => leader.fencingToken))).toBe(before);
    expect(master.all('role')).toHaveLength(1);
    expect(standby.all('led')).toEqual([]);
  });

  test.for(['SIGKILL', 'SIGSTOP'])(
    'in the same term when its keeper gets %s and is replaced within the lease',
    async (signal, { group, expect }) => {
      const [master, standby] = await group.addMany(2, { options: { leaseMs: 10_000 } });
      await until(() => master.isLeader);
      const { token } = master.last('role');
      const members = () => inspector.children(`${group.root}/members`).then((all) => new Set(all));
      const inspector = group.inspector();
      const before = await members();
      const keeper = master.keeperPid();
      process.kill(keeper, signal);
      await until(() => master.logs.filter((line) => line.startsWith('Connected')).length === 2);
      const lease = () => inspector.stat(`${group.root}/lease`);
      const { version } = await lease();
      await until(async () => (await lease()).version > version);

      expect(await master.run(({ leader }) => leader.fencingToken)).toBe(token);
      expect(standby.all('led')).toEqual([]);
      expect(master.keeperPid()).not.toBe(keeper);
      expect(isAlive(keeper)).toBe(false);
      expect(await members()).toEqual(before);
    },
  );
});

describe.concurrent('the keeper', () => {
  test('inherits no debugger, preload or secret', async ({ group, expect }) => {
    const marker = 'data:text/javascript,if(/keeper/.test(process.argv))process.exit(9)';
    const replica = await group.add({
      env: { NODE_OPTIONS: `--import=${marker}`, ZK_AUTH: 'app:hunter2' },
      execArgv: ['--inspect=127.0.0.1:0', `--import=${marker}`],
    });
    await group.master();
    expect(processField(replica.keeperPid(), 'args')).not.toMatch(/inspect|import|hunter2/);
    expect(replica.logs.join()).not.toMatch('keeper');
  });

  test.runIf(process.platform === 'linux')(
    'that dies while the app has no file descriptors is replaced once it has',
    async ({ group, expect }) => {
      const replica = await group.add({
        setUp: ({ define, load }) => define('load', [], load),
      });
      await group.master();
      execFileSync('prlimit', [`--pid=${replica.child.pid}`, '--nofile=128']);
      await replica.run(({ gated }) => {
        const { openSync } = gated.load('node:fs');
        gated.files = [];
        // Again and again, since the dead keeper's descriptors come free.
        const takeAll = () => {
          try {
            for (;;) gated.files.push(openSync('/dev/null'));
          } catch {
            gated.timer = setImmediate(takeAll);
          }
        };
        takeAll();
      });
      process.kill(replica.keeperPid(), 'SIGKILL');
      await until(() => !replica.isLeader && replica.logs.some((line) => line.includes('EMFILE')));
      await replica.run(({ gated }) => {
        clearImmediate(gated.timer);
        for (const file of gated.files) gated.load('node:fs').closeSync(file);
      });
      await group.master();
      expect(replica.output).toBe('');
    },
  );

  test('lets a script end by itself, but not in the middle of a call', async ({
    group,
    expect,
  }) => {
    const script = await group.add({ options: { autoJoin: false }, script: true });
    expect(await script.exited).toEqual([0, null]);
    expect(script.all('listed')).toMatchObject([{ jobs: [] }]);
  });

  test('is gone when app.close() returns, and the process ends by itself', async ({
    group,
    expect,
  }) => {
    const replica = await group.add({ jobs: [{ name: 'job' }] });
    await group.nextStarts(1);
    const isKeeperAlive = await replica.run(async ({ app }, pid) => {
      await app.close();
      return Promise.resolve()
        .then(() => process.kill(pid, 0))
        .catch(() => false);
    }, replica.keeperPid());
    expect(isKeeperAlive).toBe(false);
    expect(await replica.exited).toEqual([0, null]);
  });
});

test('ten replicas that start at once on an empty server name one master', async ({
  ownGroup: group,
  expect,
}) => {
  const replicas = await Promise.all(Array.from({ length: 10 }, () => group.add({ probeMs: 10 })));
  const master = await group.master();
  await until(() => replicas.every((replica) => replica.last('state')?.master === master.id));
  expect(replicas.filter(({ isLeader }) => isLeader)).toEqual([master]);
});
