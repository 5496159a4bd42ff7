/** Three real servers, of which the one that a holder knows dies before it has told the leader. */
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { systemClock } from '#lib/support/clock';
import { until } from '../../scripts/wait';
import { startEnsemble } from '../../scripts/zookeeper';
import { Group } from '../support/group';
import type { ReplicaProcess } from '../support/replica-process';

const SESSION_TIMEOUT_MS = 4000;
const HOLDERS = 12;
const ROUNDS = 4;
/** The server expires sessions at the multiples of this on the host's monotonic clock. */
const TICK_MS = 2000;
/** Two thirds of the timeout from here is just past such a moment, which is the worst case. */
const WORST_PHASE_MS = SESSION_TIMEOUT_MS / 3 + 20;

test(
  'idle replicas lose their locks before the next holder starts',
  { timeout: 400_000 },
  async () => {
    const servers = await startEnsemble();
    onTestFinished(() => servers.forEach((server) => server.dispose()));
    const modes = await Promise.all(servers.map((server) => server.mode()));
    const follower = servers[modes.indexOf('follower')];
    const others = servers.filter((server) => server !== follower);
    const options = { autoJoin: false, sessionTimeoutMs: SESSION_TIMEOUT_MS };
    const group = new Group(others.map(({ connect }) => connect).join(), { options, probeMs: 0 });
    onTestFinished(() => group.dispose());
    const next = await group.add();
    // Each connects at another moment, so their pings have different phases.
    const holders: ReplicaProcess[] = [];
    while (holders.length < HOLDERS) {
      holders.push(await group.add({ options: { connect: follower.connect } }));
    }

    const leadsMs = [];
    for (let round = 0; round < ROUNDS; round++) {
      await until(() =>
        group.replicas.every((each) => each.last('state')?.connection === 'connected'),
      );
      await next.reconnected();
      // Locks are on the app's own connection, whose pings count from this last use.
      for (const holder of holders) {
        await holder.reconnected();
        await sleep(SESSION_TIMEOUT_MS / 3 / HOLDERS);
      }
      // The silence is the input: longer than the pings of the client and the leader are apart.
      await sleep(2 * TICK_MS - (systemClock.monoMs() % TICK_MS) + WORST_PHASE_MS);
      const names = holders.map(({ id }) => `${id}-${round}`);
      const take = ({ locks, hold }, name) => locks.withLock(name, (lock) => hold(name, lock));
      for (const [index, holder] of holders.entries()) holder.post(take, names[index]);
      await until(() => names.every((name) => group.all('start', name).length > 0));
      await follower.kill();
      for (const name of names) next.post(take, name);

      for (const [index, name] of names.entries()) {
        const started = await until(() => next.all('start', name)[0]);
        const aborted = await until(() => holders[index].all('abort', name)[0]);
        leadsMs.push(started.at - aborted.at);
      }
      // A new election gives the leader's pings another phase.
      await others[0].kill();
      await sleep((round * TICK_MS) / 2 / (ROUNDS - 1));
      await others[0].start();
      await follower.start();
    }
    console.log(
      leadsMs
        .map(Math.round)
        .toSorted((a, b) => a - b)
        .join(' '),
    );
    expect(leadsMs.filter((leadMs) => leadMs <= 0)).toEqual([]);
  },
);
