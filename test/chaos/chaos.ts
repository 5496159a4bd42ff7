/** Three real servers and five real replicas, on both clients, under a seeded schedule of faults. */
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { systemClock } from '#lib/support/clock';
import { until } from '../../scripts/wait';
import { startEnsemble } from '../../scripts/zookeeper';
import { Group } from '../support/group';
import { runningOf } from '../support/history';
import { Link } from '../support/link';
import { CLIENTS } from '../support/native';
import { checkChaos } from './checker';

const JOBS = [
  { name: 'all', workMs: 100, options: { missed: 'all' } },
  { name: 'long', cron: '*/2 * * * * *', workMs: 2500, options: { retries: 1 } },
  { name: 'spread', workMs: 20, options: { placement: 'spread' } },
  { name: 'sharded', cron: '*/2 * * * * *', workMs: 100, options: { shards: 3 } },
  { name: 'interval', everyMs: 1500, workMs: 20 },
];
/** The first stays, and the second comes and goes with the faults. */
const [STORED, FLEETING] = ['stored', 'fleeting'];
const PARTITIONS = 4;
const PATHS = [...JOBS.map(({ name }) => `jobs/${name}`), `schedules/${STORED}`];
const REPLICAS = 5;
/** Long enough to end a session of the default 10 s. */
const LONG_MS = 13_000;

/** Each is given one of the replicas (often the master), one of the servers, and a time to last. */
export const FAULTS = {
  'kill app': ({ replica, replace }) => (replica.signal('SIGKILL'), replace()),
  'kill keeper': ({ replica }) =>
    replica.keeperPid() && process.kill(replica.keeperPid(), 'SIGKILL'),
  'kill host': ({ replica, replace }) => (replica.signalHost('SIGKILL'), replace()),
  deploy: ({ replica, replace }) => (replica.signal('SIGTERM'), replace()),
  'freeze host': async ({ replica, durationMs }) => {
    replica.signalHost('SIGSTOP');
    await sleep(durationMs);
    replica.signalHost('SIGCONT');
  },
  'silent link': async ({ links, durationMs }) => {
    for (const link of links) link.silence();
    await sleep(durationMs);
    for (const link of links) link.heal();
  },
  'kill server': async ({ server }) => {
    await server.kill();
    await server.start();
  },
  'freeze server': async ({ server, durationMs }) => {
    server.signal('SIGSTOP');
    await sleep(durationMs);
    server.signal('SIGCONT');
  },
  'rolling restart': async ({ servers }) => {
    for (const server of servers) await FAULTS['kill server']({ server });
  },
  'lose quorum': async ({ servers, server, durationMs }) => {
    const lost = servers.filter((other) => other !== server);
    await Promise.all(lost.map((each) => each.kill()));
    await sleep(durationMs);
    await Promise.all(lost.map((each) => each.start()));
  },
};

function scheduleOf(seed: number, count: number) {
  const kinds = Object.keys(FAULTS);
  const sample = (arbitrary, numRuns): any[] =>
    fc.sample(arbitrary, { seed, numRuns, unbiased: true });
  // Each round has every kind once.
  const order = sample(
    fc.shuffledSubarray(kinds, { minLength: kinds.length }),
    Math.ceil(count / kinds.length),
  ).flat();
  const details = fc.record({
    slot: fc.integer({ min: -REPLICAS, max: REPLICAS - 1 }),
    serverIndex: fc.nat(2),
    durationMs: fc.oneof(
      { weight: 7, arbitrary: fc.integer({ min: 200, max: 3500 }) },
      { weight: 1, arbitrary: fc.constant(LONG_MS) },
    ),
    restMs: fc.nat(1000),
  });
  return sample(details, count).map((fault, index) => ({ ...fault, kind: order[index] }));
}

/** Runs in each app. */
async function contend({ locks, hold, sleep }) {
  for (;;) {
    await locks.withLock('lock', (lock) => hold('lock', lock, 100)).catch(() => {});
    await sleep(700);
  }
}

function store({ jobs }, name) {
  return jobs.schedule(name, { handler: 'handler', cron: '* * * * * *', data: name });
}

export async function runChaos(seed: number, count: number, print = (_line: string) => {}) {
  const servers = await startEnsemble();
  const group = new Group(servers.map(({ connect }) => connect).join(), {
    jobs: JOBS,
    handlers: [{ name: 'handler', options: { retries: 1 } }],
    tasks: [{ name: 'task', partitions: PARTITIONS }],
    shutdownHooks: true,
    probeMs: 4,
  });
  const links = await Promise.all(
    Array.from({ length: REPLICAS }, () =>
      Promise.all(servers.map(({ port }) => new Link(port).open())),
    ),
  );
  const inspector = group.inspector();
  const faults = [];
  const records = [];
  let isDone = false;

  /** Histories are bounded, so they are collected as they go by. */
  const collect = async () => {
    while (!isDone) {
      for (const path of PATHS)
        records.push(await inspector.json(`${group.root}/${path}`).catch(() => {}));
      await sleep(250);
    }
  };
  const start = async (slot) => {
    const connect = links[slot].map((link) => link.connect);
    const replica = Object.assign(
      await group.add({ options: { connect, client: CLIENTS[slot % CLIENTS.length] } }),
      { slot },
    );
    replica.post(contend);
    return replica;
  };

  try {
    const slots = await Promise.all(links.map((_, slot) => start(slot)));
    await slots[0].run(store, STORED);
    const collecting = collect();
    /** From when until when the fleeting schedule was certainly not there. */
    const absences = [];
    for (const [index, fault] of scheduleOf(seed, count).entries()) {
      const master = await until(() => slots.find(({ isLeader }) => isLeader), {
        what: 'a master',
      });
      await sleep(fault.restMs);
      const replica = slots[fault.slot] ?? master;
      const { slot } = replica;
      const isOnServer = /server|restart|quorum/.test(fault.kind);
      print(
        `${index + 1}/${count} ${fault.kind} ${isOnServer ? '' : replica.id}${!isOnServer && replica === master ? ' (master)' : ''}`,
      );
      if (index % 2 === 0) {
        if (absences.length > 0) absences.at(-1)[1] = Math.min(absences.at(-1)[1], Date.now());
        await master.run(store, FLEETING).catch(() => {});
      } else {
        const removal = master.run(({ jobs }, name) => jobs.unschedule(name), FLEETING);
        await removal.then(
          () => absences.push([Date.now(), Infinity]),
          () => {},
        );
      }
      const from = systemClock.monoMs();
      await FAULTS[fault.kind]({
        ...fault,
        replica,
        servers,
        server: servers[fault.serverIndex],
        links: links[slot],
        replace: async () => (slots[slot] = await start(slot)),
      });
      faults.push({
        kind: fault.kind,
        replica: isOnServer ? undefined : replica.id,
        from,
        to: systemClock.monoMs(),
      });
    }

    // Every job has to get past the end of the faults, so that each tick before it is accounted for.
    const endMs = Date.now();
    const isCaughtUp = ({ name }) =>
      records.findLast((record) => record?.name === name)?.history.some(({ tick }) => tick > endMs);
    await until(() => [...JOBS, { name: STORED }].every(isCaughtUp), {
      timeoutMs: 90_000,
      what: 'every job to carry on',
    });
    await until(() => runningOf(group.events, 'task').length === PARTITIONS, {
      what: 'every partition',
    });
    await group.nextStarts(1, 'lock');
    isDone = true;
    await collecting;
    const run = {
      events: group.events,
      faults,
      slots: new Map(group.replicas.map(({ id, slot }: any) => [id, slot])),
    };
    return {
      ...run,
      ...checkChaos({
        ...run,
        records,
        absences,
        endMs,
        output: group.replicas.map(({ output }) => output).join(''),
      }),
    };
  } finally {
    isDone = true;
    await group.dispose();
    for (const link of links.flat()) link.close();
    for (const server of servers) server.dispose();
  }
}
