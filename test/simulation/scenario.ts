/** What a history is made from. fast-check generates it, and shrinks one that fails. */
import fc from 'fast-check';

export const FAULTS_END_MS = 10_000;
export const SESSION_TIMEOUT_MS = 4000;
const HOUR_MS = 3_600_000;

export const between = (min, max) => fc.integer({ min, max });
const duration = fc.oneof(between(1, 600), between(600, 3000), between(3000, 7000));
const fault = (kind, fields = {}) =>
  fc.record({
    kind: fc.constant(kind),
    // The first master comes after two to five seconds.
    atMs: fc.oneof(
      { weight: 1, arbitrary: between(0, 4000) },
      { weight: 6, arbitrary: between(4000, FAULTS_END_MS) },
    ),
    /** A replica's number, or whoever is master then. */
    target: fc.oneof(
      { weight: 2, arbitrary: fc.constant('master') },
      { weight: 1, arbitrary: between(0, 49) },
    ),
    ...fields,
  });

const connection = fc.constantFrom('both', 'both', 'keeper', 'app');

/** Those of `faults.ts`. */
export const COMMON_FAULTS = [
  fault('pause', {
    what: fc.constantFrom('app', 'keeper', 'host'),
    durationMs: duration,
    afterSteps: between(0, 12),
  }),
  fault('cut', { durationMs: duration, connection }),
  fault('slow', {
    connection,
    durationMs: duration,
    requestMs: between(0, 240),
    replyMs: between(0, 480),
    thenCutMs: fc.oneof(fc.constant(0), duration),
  }),
  fault('mishap', {
    mishap: fc.constantFrom('lose-request', 'lose-reply', 'late'),
    path: fc.constantFrom('lease', 'jobs/|schedules/', 'queue/', 'locks/|tasks/', '/'),
    durationMs: duration,
  }),
  fault('reset', { connection }),
  fault('expire', { connection }),
  fault('outage', { durationMs: duration }),
  fault('lag', { durationMs: duration, lagMs: between(1, 3000) }),
];

const faults = fc.oneof(
  ...COMMON_FAULTS,
  fault('crash', { what: fc.constantFrom('app', 'keeper', 'host'), durationMs: duration }),
  fault('suspend', { durationMs: duration }),
  fault('jump', {
    durationMs: duration,
    byMs: fc.constantFrom(-HOUR_MS, -2000, 2000, HOUR_MS, 8760 * HOUR_MS),
  }),
  fault('delete', {
    path: fc.constantFrom('/lease', '/lease', '/master', '/queue', '/members', '/jobs', ''),
  }),
  fault('step-down', { durationMs: between(0, 1500) }),
  fault('leave', { durationMs: duration }),
  fault('redeploy', { durationMs: duration }),
  fault('trigger'),
  fault('pause-job', { durationMs: duration }),
);

/** An idle replica that knows only the follower takes a lock, and the follower dies soon after. */
const followerDeath = fault('follower', {
  durationMs: between(3000, 6000),
  idleMs: between(1000, 4000),
  heldMs: fc.oneof(fc.constant(0), between(0, 1500)),
});

/** One connection of the next replica to start a run is cut during that run, and never comes back. */
const severance = fault('sever', {
  connection: fc.constantFrom('app', 'app', 'keeper'),
  /** How long it waits for a run. */
  durationMs: fc.constant(2000),
  percentOfRun: between(0, 100),
});

const replica = fc.record({
  leaseMs: fc.constantFrom(2000, 2000, 1000, 3000),
  /** In parts per thousand. Two clocks differ by less than MAX_CLOCK_DRIFT. */
  drift: between(-9, 9),
  skewMs: between(-1500, 1500),
  startMs: between(0, 2000),
  /** A deploy that changes the count of a sharded job. */
  extraShards: fc.constantFrom(0, 0, 0, 1),
});

const job = fc.record({
  missed: fc.constantFrom('all', 'latest', 'skip'),
  placement: fc.constantFrom('master', 'spread'),
  shards: fc.constantFrom(undefined, undefined, undefined, 2, 3),
  retries: fc.constantFrom(0, 0, 1),
  workMs: fc.constantFrom(0, 30, 400, 2500, 6000),
  failsOneIn: fc.constantFrom(0, 0, 4),
});

const drafts = fc.record({
  noise: fc.nat(),
  strategy: fc.constantFrom('queue', 'race'),
  replicas: fc.oneof(
    { weight: 20, arbitrary: fc.array(replica, { minLength: 1, maxLength: 1 }) },
    { weight: 300, arbitrary: fc.array(replica, { minLength: 2, maxLength: 4 }) },
    { weight: 6, arbitrary: fc.array(replica, { minLength: 5, maxLength: 10 }) },
    { weight: 1, arbitrary: fc.array(replica, { minLength: 11, maxLength: 50, size: 'max' }) },
  ),
  jobs: fc.array(job, { minLength: 1, maxLength: 2 }),
  faults: fc.array(faults, { minLength: 1, maxLength: 12, size: 'max' }),
  deaths: fc.oneof(
    { weight: 3, arbitrary: fc.constant([]) },
    { weight: 1, arbitrary: fc.tuple(followerDeath) },
  ),
  severances: fc.oneof(
    { weight: 4, arbitrary: fc.constant([]) },
    { weight: 1, arbitrary: fc.tuple(severance) },
  ),
});

export const scenarios = drafts.map(({ deaths, severances, ...scenario }) => ({
  ...scenario,
  faults: [...scenario.faults, ...deaths, ...(scenario.replicas.length > 1 ? severances : [])],
}));
