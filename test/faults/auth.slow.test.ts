import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { describe } from 'vitest';
import { findInstallation } from '../../scripts/zookeeper';
import { read } from '../docs/compile';
import { processField } from '../support/replica-process';
import { seedHistories } from '../support/seed';
import { test, until } from '../support/test';

const auth = 'billing:s3cr3t:with colon';
const jobs = [{ name: 'job', options: { shards: 2 } }];

/** The nodes of the group that someone without the secret can read, list or write. */
async function openNodes(group) {
  const outsider = group.inspector({ auth: 'other:password' });
  const paths = await group.inspector({ auth }).tree(group.root);
  const isOpen = async (path) => {
    const tries = [
      outsider.get(path),
      outsider.children(path),
      outsider.set(path, '', 1e9),
      outsider.ensure(`${path}/x`),
    ];
    return (await Promise.allSettled(tries)).some(
      (result: any) => result.reason?.code !== 'no-auth',
    );
  };
  const open = await Promise.all(paths.map(isOpen));
  return { paths, open: paths.filter((_, index) => open[index]) };
}

function untilClosed(group) {
  const insider = group.inspector({ auth });
  return until(async () => (await insider.json(group.root))?.closedAt);
}

describe.concurrent('with auth', () => {
  test('the group works, every znode is closed to others, and the secret shows nowhere', async ({
    group,
    expect,
  }) => {
    const [master, standby] = await group.addMany(2, {
      env: { ZK_AUTH: ` "${auth}"\r` },
      jobs,
      linked: true,
    });
    await standby.run(({ jobs: service }) => service.trigger('job'));
    await master.run(({ leader }) => leader.stepDown());
    await until(() => standby.isLeader);
    standby.link.reset();
    await group.nextStarts(4);

    const { paths, open } = await openNodes(group);
    expect([paths.length, open]).toEqual([16, []]);
    const insider = group.inspector({ auth });
    const shown = [
      await Promise.all(paths.map((path) => insider.get(path))),
      group.events,
      processField(master.keeperPid(), 'args'),
      await master.run(async ({ jobs: service, leader }) => [
        await service.list(),
        await leader.members(),
      ]),
    ];
    expect(JSON.stringify(shown)).not.toMatch('s3cr3t');
  });

  test.for([
    ['wrong', 'billing:guess'],
    ['missing', undefined],
  ])('%s credentials fail the boot', async ([, wrong], { group, expect }) => {
    await group.add({ options: { auth } });
    const error = await group.add({ options: { auth: wrong } }).catch((failure) => failure);
    expect(error.message).toMatch(/access denied. Set "auth"/);
    expect(error.message).not.toMatch('guess');
    expect(await group.replicas[1].exited).toEqual([1, null]);
  });

  test('each znode is closed by the request that creates it', async ({ group, expect }) => {
    await group.add({ options: { auth }, jobs });
    await group.nextStarts(3);
    const { paths, open } = await openNodes(group);
    const insider = group.inspector({ auth });
    const stats = await Promise.all(paths.map((path) => insider.stat(path)));
    expect([open, new Set(stats.map(({ aclVersion }) => aclVersion))]).toEqual([[], new Set([0])]);
  });

  test("after the guide's commands nobody else can take a name in the chroot", async ({
    group,
    boot,
    expect,
  }) => {
    const chroot = `/${group.name}`;
    const [, commands] = /```text\n(.*?)```/s.exec(read('docs/security.md'));
    const { java, classPath } = findInstallation();
    const main = 'org.apache.zookeeper.ZooKeeperMain';
    const zkCli = promisify(execFile)(java, ['-cp', classPath, main, '-server', group.connect]);
    zkCli.child.stdin.end(`${commands.replaceAll('/billing', chroot)}quit\n`);
    await zkCli;

    const zk = { name: 'billing', connect: group.connect + chroot, auth: 'billing:secret' };
    expect(await (await boot({ zk })).leader.awaitLeadership()).toBe(true);
    const stranger = group.inspector({ auth: 'other:password' });
    await expect(stranger.ensure(`${chroot}/zk-leader/reports`)).rejects.toMatchObject({
      code: 'no-auth',
    });
  });

  test('a group that 0.1.0 closed works, and what that left open is closed', async ({
    group,
    expect,
  }) => {
    // It created each node open, and closed it with a second request.
    const insider = group.inspector({ auth });
    for (const path of ['', '/jobs', '/jobs/job', '/lease']) {
      await insider.ensure(group.root + path);
      await insider.request({ op: 'close-acl', path: group.root + path });
    }
    await insider.put(`${group.root}/jobs/forgotten`, 'left open');
    await group.add({ jobs, options: { auth } });
    await group.nextStarts(2);
    await untilClosed(group);
    expect((await openNodes(group)).open).toEqual([]);
  });

  test('a group that was open is closed when its replicas get the secret', async ({
    group,
    expect,
  }) => {
    const before = await group.add({ jobs, shutdownHooks: true });
    await group.nextStarts(2);
    before.signal('SIGTERM');
    await before.exited;
    await group.add({ jobs, options: { auth } });
    await group.nextStarts(2);
    await untilClosed(group);
    expect((await openNodes(group)).open).toEqual([]);
  });

  test('a large group has its master before all its records are closed', async ({
    group,
    expect,
  }) => {
    await seedHistories(group, { name: 'old', cron: '0 0 1 1 *', copies: 1000 });
    const master = await group.add({ options: { auth }, linked: { delayMs: 100 } });
    await until(() => master.isLeader);
    const outsider = group.inspector();
    expect(await group.inspector({ auth }).json(group.root)).toBeUndefined();
    await expect(outsider.ensure(`${group.root}/jobs/new`)).rejects.toMatchObject({
      code: 'no-auth',
    });
    master.link.delayMs = 0;
    await untilClosed(group);
    for (const copy of [0, 999])
      await expect(outsider.get(`${group.root}/jobs/old-${copy}`)).rejects.toMatchObject({
        code: 'no-auth',
      });
  });
});
