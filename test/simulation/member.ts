/** One replica in the simulation: the real `Replica` and the real keeper, on a virtual host. */
import { join } from 'node:path';
import { Route } from './ensemble';
import { SESSION_TIMEOUT_MS } from './scenario';
import { isStored, scheduleOf } from './schedules';
import { Host, Pipe, Process } from './timeline';

export const ROOT_PATH = '/zk-leader/sim';

/** The built library, or a copy of it with a fault put in. */
export function loadLibrary(dist: string) {
  return {
    ...require(join(dist, 'replica.js')),
    ...require(join(dist, 'keeper/keeper.js')),
    ...require(join(dist, 'group/placement.js')),
    ...require(join(dist, 'work/cancel.js')),
    ...require(join(dist, 'work/pause.js')),
    ...require(join(dist, 'work/removal.js')),
    ...require(join(dist, 'work/trigger.js')),
    ...require(join(dist, 'jobs/define-job.js')),
    ...require(join(dist, 'jobs/stored/define-schedule.js')),
    ...require(join(dist, 'jobs/time/parse-schedule.js')),
    ...require(join(dist, 'jobs/time/schedule.js')),
  };
}

export class Member {
  readonly host: Host;
  /** The keeper's way to the ensemble, and the app's. */
  readonly route = new Route();
  readonly appRoute = new Route();
  /** For the keeper's connections in the app's session. */
  readonly guardRoute = new Route();
  app: Process | undefined;
  keeper: Process | undefined;
  replica;
  /** How long gated calls keep a handover waiting. */
  drainMs = 0;
  killKeeper = () => {};
  private boots = 0;

  constructor(
    private readonly world,
    readonly id: string,
    private readonly traits,
  ) {
    this.host = new Host(world.timeline, 1 + traits.drift / 1000);
    this.host.wallOffsetMs = traits.skewMs;
  }

  /** A replica that has no work, and is not open yet. */
  create(ownSettings = {}) {
    const { world, id, traits } = this;
    const { library, scenario, checker } = world;
    const app = new Process(this.host);
    const settings = {
      root: ROOT_PATH,
      servers: [0, 1].map((port) => ({ host: 'sim', port })),
      holder: `${id}.${this.boots++}`,
      member: { id, host: id, pid: 0, metadata: {} },
      strategy: scenario.strategy,
      leaseMs: traits.leaseMs,
      patienceMs: traits.leaseMs / 4,
      sessionTimeoutMs: SESSION_TIMEOUT_MS,
      electionDelayMs: 0,
      maxStallMs: 3000,
      ...ownSettings,
    };
    const note = (message) => world.trace(`${id}: ${message}`);
    const log = { debug: note, log: note, warn: note, error: (message) => checker.logged(message) };
    const launcher = (listener) => this.launch(app, listener);
    const connector = world.ensemble.connectorFor(this.appRoute, app);
    const runtime = { clock: app.clock, launcher, connector, random: world.timeline.random };
    const replica = new library.Replica(settings, runtime, log);
    this.app = app;
    this.replica = replica;
    return { app, replica };
  }

  boot() {
    const { world, id, traits } = this;
    const { library, scenario, checker } = world;
    const { app, replica } = this.create();
    for (const [index, job] of scenario.jobs.entries()) {
      if (isStored(scenario, index)) {
        this.store(app, replica, job, index);
        continue;
      }
      replica.jobs.add({
        ...job,
        name: `job${index}`,
        announcedAs: `job${index}`,
        key: library.keyOf(`job${index}`, job.placement),
        shards: job.shards && job.shards + traits.extraShards,
        schedule: library.Schedule.of(scheduleOf(scenario, index)),
        zoneIsPinned: true,
        missedWithinMs: 300_000,
        enabled: true,
        handler: (run) => this.work(app, job, run),
      });
    }
    world.extras.equip(this, app, replica, traits.extraShards);
    replica.leadership.drain = () =>
      new Promise((resolve) => app.clock.after(this.drainMs, resolve));
    checker.follow(id, app, replica.leadership);
    replica.leadership.join();
    replica.open();
    replica.start();
  }

  /** Again and again, which changes nothing unless the schedule was lost. */
  private store(app, replica, job, index) {
    const { library, scenario } = this.world;
    const { missed, placement, shards, retries } = job;
    const [name, timing] = [`job${index}`, scheduleOf(scenario, index)];
    const options = {
      name,
      missed,
      placement,
      retries,
      missedWithinMs: 300_000,
      concurrency: 2,
      shards: shards && shards + this.traits.extraShards,
    };
    replica.jobs.stored.handle(
      library.defineHandler(name, options, (run) => this.work(app, job, run)),
    );
    const request = {
      name,
      handler: name,
      schedule: library.Schedule.of(timing),
      zoneIsPinned: true,
    };
    const store = () =>
      replica.schedules
        .store(request)
        .catch(() => {})
        .then(() => app.clock.after(3000, store));
    app.clock.after(0, store);
  }

  private async work(app, job, run) {
    const { checker, timeline, scenario } = this.world;
    const end = checker.started(this, app, run);
    // Short once the faults are over, so that a backlog can be seen to clear.
    const workMs = timeline.now < scenario.calmFromMs ? job.workMs : 0;
    this.world.runs(this, workMs);
    if (job.retries > 0) checker.checkpointing(run);
    if (workMs > 0) {
      await new Promise((resolve) => {
        app.clock.after(workMs, resolve);
        run.signal.addEventListener('abort', resolve);
      });
    }
    end();
    const mayFail = job.failsOneIn > 0 && timeline.now < scenario.calmFromMs;
    if (mayFail && timeline.random() < 1 / job.failsOneIn) throw new Error('on purpose');
  }

  endMishaps() {
    for (const route of [this.route, this.appRoute, this.guardRoute]) route.mishap = undefined;
  }

  /** The channel closes, which is all that the keeper learns. */
  killApp = () => {};

  private launch(app: Process, listener) {
    const { timeline, ensemble, library } = this.world;
    const keeper = new Process(this.host);
    const soon = () => timeline.now + timeline.random() * 0.3;
    const [toKeeper, toApp] = [new Pipe(timeline, soon), new Pipe(timeline, soon)];
    const kill = () => {
      keeper.isAlive = false;
      toApp.push(() => app.deliver(() => listener.exited('killed')));
    };
    let deadlines = {};
    let isHolding = true;
    const guarded = new Set<string>();
    const connector = (parameters, events) => {
      const route = guarded.has(parameters.resume?.id) ? this.guardRoute : this.route;
      return ensemble.connectorFor(route, keeper)(parameters, events);
    };
    const receive = library.serveApp({
      share: (newest) => (deadlines = newest),
      isAppHolding: () => isHolding,
      chooseClient: () => ({ connector, label: 'sim' }),
      clock: keeper.clock,
      random: timeline.random,
      post: (message) => toApp.push(() => app.deliver(() => listener.message(message))),
      exit: kill,
    });
    const send = (message) => {
      if (message.type === 'guard') guarded.add(message.ticket.id);
      toKeeper.push(() => keeper.deliver(() => receive(message)));
    };
    keeper.pause(70);
    this.keeper = keeper;
    this.killKeeper = kill;
    this.killApp = () => {
      app.isAlive = false;
      send({ type: 'close', died: true });
    };
    return { send, kill, peek: () => deadlines, setHolding: (value) => (isHolding = value) };
  }
}
