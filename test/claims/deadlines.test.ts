/** When a claim is aborted, on the virtual clock, behind a follower that reports sessions late. */
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ROOT } from '../support/paths';

// The built harness, which Node loads without the test runner's slow wrappers.
const built = (name) => require(join(ROOT, 'build/test/simulation', name));
const { Member, ROOT_PATH } = built('member.js');
const { VirtualGroup } = built('virtual-group.js');

const TIMEOUTS_MS = [1000, 4000, 10_000, 40_000];
const KINDS = ['lock', 'run', 'partition'] as const;
const phases = (count) => Array.from({ length: count }, (_, index) => index / count);

/** One replica on a slow clock, which knows only a follower that is pinged as seldom as can be. */
async function idleReplica(kind: (typeof KINDS)[number], timeoutMs: number, idleMs: number) {
  const world = new VirtualGroup();
  const { timeline, ensemble, library, errors } = world;
  ensemble.pingEveryMs = timeoutMs / 4;
  // With so long a lease, a member is as quiet as a replica that has not joined.
  const member = new Member(world, 'r0', { leaseMs: 3_600_000, drift: -19, skewMs: 0 });
  const { replica } = member.create({
    servers: [{ host: 'sim', port: 1 }],
    sessionTimeoutMs: timeoutMs,
    patienceMs: timeoutMs / 8,
    maxStallMs: 3_600_000,
  });
  const signals: AbortSignal[] = [];
  let onStart;
  const work = ({ signal }) => {
    signals.push(signal);
    onStart?.();
    return new Promise((resolve) => signal.addEventListener('abort', resolve));
  };
  const pass = (ms, check = () => {}) => {
    timeline.after(ms, () => {});
    return timeline.runUntil(timeline.now + ms, check);
  };

  if (kind === 'run') {
    const options = { name: 'job', placement: 'spread' };
    replica.jobs.add(library.defineJob('job', '0 0 0 1 6 *', options, work));
  }
  if (kind === 'partition') replica.tasks.add({ name: 'task', partitions: 1, handler: work });
  if (kind !== 'lock') replica.leadership.join();
  replica.open();
  // As if it had taken a lock before, so that its own connection is idle too.
  if (kind === 'lock') void replica.records.client.sync('/');
  if (kind !== 'partition') replica.start();
  await pass(timeoutMs + idleMs);

  /** Calls back as the work starts. */
  const claim = (started?) => {
    onStart = started;
    timeline.after(0, () => member.app.deliver(begin));
  };
  const begin = () => {
    if (kind === 'lock') replica.locks.withLock({ name: 'lock' }, work).catch(() => {});
    if (kind === 'run') library.triggerJob(replica, 'job').catch(() => {});
    if (kind === 'partition') replica.start();
  };
  const isInterrupted = () => signals.length !== 1 || signals[0].aborted || errors.length > 0;
  return { ensemble, member, signals, pass, claim, isInterrupted };
}

describe.for(TIMEOUTS_MS)('with a session timeout of %i ms', (timeoutMs) => {
  test.for(KINDS)('a %s is aborted before it is free, whenever the follower dies', async (kind) => {
    for (const phase of phases(24)) {
      const { ensemble, signals, pass, claim } = await idleReplica(
        kind,
        timeoutMs,
        phase * timeoutMs,
      );
      claim(() => ensemble.killFollower(Infinity));
      const marks = `${ROOT_PATH}/${kind === 'lock' ? 'locks/lock' : 'members'}`;
      const isFree = () => signals[0] && ensemble.read('children', marks).length === 0;
      let wasAbortedFirst;
      await pass(1.1 * timeoutMs, () => isFree() && (wasAbortedFirst ??= signals[0].aborted));
      expect({ phase, wasAbortedFirst }).toEqual({ phase, wasAbortedFirst: true });
    }
  });

  test.for(KINDS)(
    'a %s under steady heartbeats rides out a stall of half the timeout',
    async (kind) => {
      for (const phase of phases(8)) {
        const { member, pass, claim, isInterrupted } = await idleReplica(kind, timeoutMs, 0);
        claim();
        await pass((1 + phase / 4) * timeoutMs);
        for (const route of [member.route, member.appRoute, member.guardRoute])
          route.cutUntilMs = member.host.timeline.now + timeoutMs / 2;
        await pass(2 * timeoutMs);
        expect([phase, isInterrupted()]).toEqual([phase, false]);
      }
    },
  );

  test.for<[string, (member) => unknown]>([
    ['a reconnect', ({ route, appRoute }) => (route.reset(), appRoute.reset())],
    ['a new keeper', (member) => member.killKeeper()],
    ['a pause of the keeper', ({ keeper }) => keeper.pause(Math.min(timeoutMs / 3, 2500))],
    ['a leap of the clock', ({ host }) => (host.wallOffsetMs += 3_600_000)],
  ])('a new claim outlasts %s', async ([, disturb]) => {
    for (const [index, phase] of phases(8).entries()) {
      const [kind, idleMs] = [KINDS[index % 2], (phase * timeoutMs) / 10];
      const { member, pass, claim, isInterrupted } = await idleReplica(kind, timeoutMs, idleMs);
      claim(() => disturb(member));
      await pass(2 * timeoutMs);
      expect([phase, isInterrupted()]).toEqual([phase, false]);
    }
  });

  test.for(KINDS)('a %s outlasts a blocked loop of any length', async (kind) => {
    for (const share of [0.1, 0.3, 0.5, 0.7, 0.9, 1.1, 5]) {
      const { ensemble, member, pass, claim, isInterrupted } = await idleReplica(
        kind,
        timeoutMs,
        share * 100,
      );
      claim(() => member.app.pause(share * timeoutMs));
      await pass((share + 2) * timeoutMs);
      expect([share, isInterrupted()]).toEqual([share, false]);
      if (kind === 'lock')
        expect(ensemble.read('children', `${ROOT_PATH}/locks/lock`)).toHaveLength(1);
    }
  });

  test.for(KINDS)('a %s outlasts a loop that is blocked again and again', async (kind) => {
    for (const share of [0.05, 0.1, 0.2, 0.3, 0.6]) {
      const { member, pass, claim, isInterrupted } = await idleReplica(kind, timeoutMs, 0);
      claim();
      await pass(100);
      for (let blockedMs = 0; blockedMs < 4 * timeoutMs; blockedMs += share * timeoutMs) {
        member.app.pause(share * timeoutMs);
        await pass(share * timeoutMs + 0.01);
      }
      await pass(timeoutMs);
      expect([share, isInterrupted()]).toEqual([share, false]);
    }
  });

  test('the app and its keeper do not fight over a session, also on a slow link', async () => {
    const { member, pass, claim, isInterrupted } = await idleReplica('lock', timeoutMs, 0);
    claim();
    await pass(100);
    for (const route of [member.appRoute, member.guardRoute])
      route.slow = { untilMs: Infinity, requestMs: timeoutMs / 200, replyMs: timeoutMs / 200 };
    for (const share of [0.2, 0.23, 0.26, 0.3, 0.35]) {
      member.appRoute.cutUntilMs = member.host.timeline.now + share * timeoutMs;
      await pass((share + 2) * timeoutMs);
      expect([share, isInterrupted(), member.replica.records.isDown]).toEqual([
        share,
        false,
        false,
      ]);
    }
  });

  test('a lock is aborted and passes on if only the app is cut off for good', async () => {
    const { ensemble, member, signals, pass, claim } = await idleReplica('lock', timeoutMs, 0);
    claim(() => (member.appRoute.cutUntilMs = Infinity));
    const isFree = () =>
      signals[0] && ensemble.read('children', `${ROOT_PATH}/locks/lock`).length === 0;
    let wasAbortedFirst;
    await pass(2 * timeoutMs + 3000, () => isFree() && (wasAbortedFirst ??= signals[0].aborted));
    expect(wasAbortedFirst).toBe(true);
  });

  test('a lock is aborted at once if the keeper was cut off while the loop was blocked', async () => {
    const { ensemble, member, signals, pass, claim } = await idleReplica('lock', timeoutMs, 0);
    claim(() => member.app.pause(3 * timeoutMs));
    await pass(timeoutMs);
    member.guardRoute.cutUntilMs = member.appRoute.cutUntilMs = Infinity;
    await pass(2 * timeoutMs + 100);
    expect(ensemble.read('children', `${ROOT_PATH}/locks/lock`)).toEqual([]);
    expect(signals[0].aborted).toBe(true);
  });

  test.for(KINDS)(
    'a %s that begins as a frozen host wakes starts soon, and lasts',
    async (kind) => {
      for (const share of [0.3, 0.45, 0.55, 0.7, 0.8]) {
        const { member, signals, pass, claim, isInterrupted } = await idleReplica(
          kind,
          timeoutMs,
          0,
        );
        for (const each of [member.app, member.keeper]) each.pause(share * timeoutMs);
        claim();
        await pass(share * timeoutMs + 150);
        expect([share, signals.length]).toEqual([share, 1]);
        await pass(timeoutMs);
        expect([share, isInterrupted()]).toEqual([share, false]);
      }
    },
  );

  test('an idle replica writes nothing, and its lock needs no write but those of its entry', async () => {
    const { ensemble, pass, claim } = await idleReplica('lock', timeoutMs, 0);
    const writes = [];
    ensemble.onWrite = ({ op }) => writes.push(op);
    await pass(2 * timeoutMs);
    expect(writes).toEqual([]);
    let before;
    claim(() => (before = [...writes]));
    await pass(100);
    // The folder of all locks, and then in one request this lock's folder, the entry and the count.
    expect(before).toEqual(['create', 'create', 'create', 'set']);
  });
});
