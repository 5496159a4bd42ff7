import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import * as v from 'valibot';
import type { KeeperSettings } from './keeper/messages';
import { HOUR_MS, MAX_TIMER_MS } from './support/clock';
import { smallJson } from './support/json';
import {
  choice,
  flag,
  milliseconds,
  parseOptions,
  text,
  typed,
  unquoted,
} from './support/validation';
import type { AroundRun, ZkLeaderOptions } from './zk-leader.options';
import { ConnectString } from './zookeeper/connect-string';
import { nodeName } from './zookeeper/node-name';
import { resolveTls } from './zookeeper/tls-options';

export interface Settings extends Omit<KeeperSettings, 'aroundRun'> {
  readonly name: string;
  readonly autoJoin: boolean;
  readonly drainTimeoutMs: number;
  readonly standalone: boolean;
  readonly aroundRun?: AroundRun;
}

const GROUPS_PATH = '/zk-leader';
const MAX_CREDENTIALS_BYTES = 4096;

const Metadata = v.optional(
  v.pipe(
    v.unknown(),
    v.transform((value) => smallJson('ZkLeaderModule: "metadata"', value, 'metadata')),
    v.startsWith('{', 'not an object.'),
    v.transform((json) => JSON.parse(json) as Record<string, unknown>),
  ),
);

const Credentials = typed(
  v.optional(
    v.pipe(
      v.string('not text.'),
      v.maxBytes(MAX_CREDENTIALS_BYTES, `longer than the limit of ${MAX_CREDENTIALS_BYTES} bytes.`),
      v.regex(/^[^:]+:./s, 'not user:password.'),
    ),
  ),
);

const FIELDS = {
  // The name's case and Unicode form are normalised, since replicas that spelled the name
  // differently would each have a master.
  name: typed(text(200), (name) => name.normalize().toLowerCase()),
  connect: ConnectString,
  id: typed(text(200)),
  metadata: Metadata,
  strategy: choice('queue', 'race'),
  leaseMs: milliseconds(500, HOUR_MS),
  sessionTimeoutMs: milliseconds(1000, HOUR_MS),
  electionDelayMs: milliseconds(0, HOUR_MS),
  autoJoin: flag,
  maxStallMs: milliseconds(500, MAX_TIMER_MS),
  drainTimeoutMs: milliseconds(0, MAX_TIMER_MS),
  client: choice('auto', 'native', 'socket'),
  tls: v.unknown(),
  sasl: Credentials,
  auth: Credentials,
  standalone: flag,
  aroundRun: v.nullish(
    v.custom<AroundRun>((value) => typeof value === 'function', 'not a function.'),
  ),
} satisfies Record<keyof ZkLeaderOptions, unknown>;

const VARIABLES = {
  name: 'ZK_LEADER_NAME',
  connect: 'ZK_CONNECT',
  auth: 'ZK_AUTH',
  sasl: 'ZK_SASL',
} as const;

const WAYS_TO_CONNECT = [
  "such as 'zk1:2181,zk2:2181'",
  'On a laptop, set ZK_STANDALONE=true to run without ZooKeeper',
  "In a test, add ZkLeaderTestingModule.forRoot() from 'nestjs-zk-leader/testing' to the imports",
].join('. ');

/**
 * `ZK_STANDALONE` is refused if servers are named too. It may come from a stray `.env` file, which
 * must not make every replica master.
 */
function isStandaloneIn(env: NodeJS.ProcessEnv, hasConnect: boolean, subject: string): boolean {
  const { ZK_STANDALONE, ZK_CONNECT = '' } = env;
  if (!parseOptions(subject, { ZK_STANDALONE: flag }, { ZK_STANDALONE }).ZK_STANDALONE) {
    return false;
  }
  if (!hasConnect && unquoted(ZK_CONNECT) === '') return true;
  throw new Error(
    `${subject}: ZK_STANDALONE is true, and ${hasConnect ? '"connect"' : 'ZK_CONNECT'} is set too. A standalone replica is always master, so unset ZK_STANDALONE wherever there is a ZooKeeper.`,
  );
}

/** Checks the options, and fills in the environment and the defaults. */
export function resolveSettings(
  options: ZkLeaderOptions = {},
  env: NodeJS.ProcessEnv = process.env,
  subject = 'ZkLeaderModule',
): Settings {
  const isSecret = (name: string, value: unknown): boolean =>
    /auth|sasl/i.test(name) || (/connect/i.test(name) && String(value).includes('@'));
  const given = parseOptions(subject, FIELDS, options, isSecret);
  const standalone = given.standalone ?? isStandaloneIn(env, given.connect !== undefined, subject);

  const setting = <K extends keyof typeof VARIABLES>(name: K): (typeof given)[K] => {
    const variable = VARIABLES[name];
    if (given[name] !== undefined || standalone) return given[name];
    const fields = { [variable]: FIELDS[name] };
    const parsed = parseOptions(subject, fields, { [variable]: env[variable] }, isSecret);
    return parsed[variable] as (typeof given)[K];
  };
  const missing = (name: 'name' | 'connect', example: string): never => {
    throw new Error(
      `${subject}: "${name}" is missing. Pass it, or set ${VARIABLES[name]}: ${example}.`,
    );
  };

  const { servers, chroot } = standalone
    ? { servers: [{ host: 'memory', port: 0 }], chroot: '' }
    : (setting('connect') ?? missing('connect', WAYS_TO_CONNECT));
  const name =
    setting('name') ??
    (standalone ? 'standalone' : missing('name', "the same on all replicas, such as 'billing'"));
  const security = standalone
    ? {}
    : { tls: resolveTls(subject, given.tls, env), sasl: setting('sasl'), auth: setting('auth') };
  const [beyondNative] = Object.entries(security).find(([, value]) => value) ?? [];
  if (given.client === 'native' && beyondNative) {
    throw new Error(
      `${subject}: "client" is 'native', which cannot serve "${beyondNative}". Leave "client" out.`,
    );
  }
  const host = hostname();
  const { pid } = process;
  // In memory the keeper shares the app's loop, and there is nobody to fail over to.
  const timing = standalone
    ? { leaseMs: HOUR_MS, sessionTimeoutMs: 24 * HOUR_MS, maxStallMs: HOUR_MS, electionDelayMs: 0 }
    : given;
  const leaseMs = timing.leaseMs ?? 2000;

  return {
    name,
    root: `${chroot}${GROUPS_PATH}/${nodeName(name)}`,
    servers,
    client: given.client ?? 'auto',
    ...security,
    holder: randomBytes(9).toString('base64url'),
    member: { id: given.id ?? `${host}:${pid}`, host, pid, metadata: given.metadata ?? {} },
    strategy: given.strategy ?? 'queue',
    leaseMs,
    // A silent server gets a quarter of a lease at most, so that the master can try two more
    // servers before the lease lapses.
    patienceMs: standalone ? HOUR_MS : Math.min(leaseMs / 4, 1000),
    sessionTimeoutMs: timing.sessionTimeoutMs ?? 10_000,
    electionDelayMs: timing.electionDelayMs ?? 0,
    maxStallMs: timing.maxStallMs ?? 30_000,
    autoJoin: given.autoJoin ?? true,
    drainTimeoutMs: given.drainTimeoutMs ?? 20_000,
    standalone,
    aroundRun: given.aroundRun ?? undefined,
  };
}
