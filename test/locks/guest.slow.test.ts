/** What a replica's locks leave ZooKeeper to do when its app dies. */
import { test, until } from '../support/test';

test('an app that dies while it asks for 24,000 locks leaves a database that loads', async ({
  ownGroup: group,
  server,
  expect,
}) => {
  const replica = await group.add({ options: { autoJoin: false }, probeMs: 0 });
  await replica.run(({ locks, gated }) => {
    const tally = (gated.tally = { held: 0, refused: 0, reason: '' });
    for (let count = 0; count < 24_000; count++) {
      locks
        .withLock(`invoice:${crypto.randomUUID()}`, () => new Promise(() => tally.held++))
        .catch(({ message }) => ((tally.reason = message), tally.refused++));
    }
  });
  const tally = await until(
    () => replica.run(({ gated: { tally: t } }) => t.held + t.refused === 24_000 && t),
    { timeoutMs: 120_000 },
  );
  const inspector = group.inspector();
  const locks = `${group.root}/locks`;
  const held = (await inspector.children(locks)).at(-1);
  expect(await inspector.children(`${locks}/${held}`)).toHaveLength(1);
  replica.signal('SIGKILL');
  // The entries are in the app's own session, whose end is the transaction that has to load.
  await until(async () => (await inspector.children(`${locks}/${held}`)).length === 0);
  await until(async () => (await inspector.children(`${group.root}/members`)).length === 0);
  await server.kill();
  await server.start();

  expect(tally.held).toBeGreaterThan(2500);
  expect(tally.reason).toMatch('as many locks as ZooKeeper can bear');
  // With no master in the group, whoever takes a lock clears away the empty znodes.
  const next = await group.add({ options: { autoJoin: false } });
  expect(await next.run(({ locks }) => locks.withLock('invoice', () => 'mine'))).toBe('mine');
  await until(async () => (await inspector.children(locks)).length === 0);
});
