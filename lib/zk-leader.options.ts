import type { JobRun } from './jobs/job.types';
import type { TaskRun } from './tasks/task.types';

/** What a `whileLeader` task is given. */
export interface LeaderTerm {
  /** Aborted when the term ends, and after the task has thrown. */
  readonly signal: AbortSignal;
  readonly fencingToken: number;
}

/** `run` is a `JobRun`, a `TaskRun`, or a `whileLeader` task's term. Call `next` once. */
export type AroundRun = (
  run: LeaderTerm & Partial<JobRun & TaskRun>,
  next: () => Promise<unknown>,
) => unknown;

/**
 * Each option defaults to its environment variable, such as `ZK_TLS_CA_FILE`. The files are read
 * again for each connection.
 */
export interface TlsOptions {
  /** The authorities to trust, as PEM. Default: those of Node.js. */
  ca?: string | Buffer | readonly (string | Buffer)[];
  caFile?: string;
  /** The client's certificate, for mutual TLS. */
  cert?: string | Buffer;
  certFile?: string;
  key?: string | Buffer;
  keyFile?: string;
  passphrase?: string;
  /** The name that the servers' certificates must have. Default: each host in `connect`. */
  servername?: string;
}

/** Numbers and booleans may be given as text, as they come from `ConfigService`. */
export interface ZkLeaderOptions {
  /** The group; case does not matter. Default: `ZK_LEADER_NAME`. */
  name?: string;
  /** Such as `'zk1:2181,zk2:2181/chroot'`. Default: `ZK_CONNECT`. */
  connect?: string | readonly string[];
  /** A label for people. Default: `<hostname>:<pid>`. */
  id?: string;
  /** Published with the id: up to 4 KB of JSON, such as the port. */
  metadata?: Record<string, unknown>;
  /** Standbys succeed in order of arrival (`'queue'`, the default), or all try at once. */
  strategy?: 'queue' | 'race';
  /** The bound on failover when a host is lost. Default: 2000. */
  leaseMs?: number | string;
  /** How long a runner that is cut off keeps its job. Default: 10000. */
  sessionTimeoutMs?: number | string;
  /** An extra wait before replacing a master that died or went silent. Default: 0. */
  electionDelayMs?: number | string;
  /** False for a script that imports the app's module: nothing runs until `join()`. */
  autoJoin?: boolean | string;
  /** An event loop that is blocked this long gives up leadership. Default: 30000. */
  maxStallMs?: number | string;
  /** How long a shutdown or a handover waits for work in flight. Default: 20000. */
  drainTimeoutMs?: number | string;
  /**
   * The ZooKeeper client. `'auto'`, the default, uses the `zookeeper` package if that package is
   * usable and supports the other options, and otherwise uses `'socket'`.
   */
  client?: 'auto' | 'native' | 'socket';
  /**
   * Default: `ZK_TLS`. The server's certificate and name are always checked.
   *
   * @example
   * tls: { caFile: '/tls/ca.crt', certFile: '/tls/tls.crt', keyFile: '/tls/tls.key' }
   */
  tls?: boolean | string | TlsOptions;
  /** `user:password` for DIGEST-MD5; closes the group's znodes to others. Default: `ZK_SASL`. */
  sasl?: string;
  /** Digest `user:password`; closes the group's znodes to others. Default: `ZK_AUTH`. */
  auth?: string;
  /** For a laptop: no ZooKeeper, a group of one in memory. Default: `ZK_STANDALONE`. */
  standalone?: boolean | string;
  /**
   * Wraps every run, and every start of a task.
   *
   * @example
   * aroundRun: (run, next) => cls.run(next)
   */
  aroundRun?: AroundRun;
}
