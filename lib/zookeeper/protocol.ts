/** The library's requests to ZooKeeper, as plain data that can cross the keeper's channel. */

export interface Stat {
  readonly czxid: number;
  readonly mzxid: number;
  /** The server's clock at the last write. */
  readonly mtimeMs: number;
  readonly version: number;
  readonly aclVersion: number;
  readonly dataBytes: number;
  readonly childCount: number;
  /** How many children the node has ever had. Its next sequential child gets this number. */
  readonly createdCount: number;
}

export interface Znode {
  readonly data: string;
  readonly stat: Stat;
}

export type CreateMode =
  'persistent' | 'ephemeral' | 'persistent-sequential' | 'ephemeral-sequential';

export const ANY_VERSION = -1;

/** A closed node admits only the credentials of the session that closed it. */
export type Write =
  | { op: 'create'; path: string; mode: CreateMode; data?: string; isClosed?: boolean }
  | { op: 'set'; path: string; data: string; version: number }
  | { op: 'delete'; path: string; version: number };

/** Fails its `multi` unless the node has that version. */
export interface Check {
  op: 'check';
  path: string;
  version: number;
}

/**
 * Writes that either all happen or all fail. A `Batcher` adds a check for `guard`, and the writes
 * that announce `edited`.
 */
export interface Transaction {
  readonly writes: readonly (Write | Check)[];
  /** The path of a node that has to exist for the writes to happen. */
  readonly guard?: string;
  /** The name of the work that these writes edit. The group is told of the edit by this name. */
  readonly edited?: string;
}

export interface Created {
  readonly path: string;
  readonly stat: Stat;
}

/**
 * The native client lacks `close-acl`, `is-open`, `get-many`, `multi` and a `create` with
 * `withStat`. `get-many` gives a `Znode` or an error code for each path. A `create` with `withStat`
 * gives `Created`.
 */
export type Request =
  | Write
  | { op: 'get' | 'stat' | 'children'; path: string; watch: boolean }
  | { op: 'sync'; path: string }
  | { op: 'close-acl' | 'is-open'; path: string }
  | (Write & { op: 'create'; withStat: true })
  | { op: 'get-many'; path: string; paths: readonly string[] }
  | ({ op: 'multi'; path: string } & Transaction);

export type Send = (request: Request) => Promise<unknown>;

/**
 * After `disconnected`, a write may have happened, or may still happen. Every other code means that
 * the request has definitely failed.
 */
export type ZkErrorCode =
  | 'no-node'
  | 'exists'
  | 'bad-version'
  | 'not-empty'
  | 'no-auth'
  | 'refused'
  | 'quota'
  | 'local-session'
  | 'throttled'
  | 'too-large'
  | 'too-old'
  | 'disconnected';

const EXPLANATIONS: Record<ZkErrorCode, string> = {
  'no-node': 'no such znode',
  exists: 'the znode exists',
  'bad-version': 'the znode has changed',
  'not-empty': 'the znode has children',
  'no-auth':
    'access denied. Set "auth" (ZK_AUTH) or "sasl" (ZK_SASL) to the user:password that the group was created with',
  refused: 'the server refused the request; see its log',
  quota: 'the hard limit of a quota is reached. Remove schedules, or have the quota raised',
  'local-session':
    'the server gives local sessions, which can have no ephemeral znode. Set localSessionsUpgradingEnabled=true on it',
  throttled: 'the server is overloaded, and is turning requests away',
  'too-large': 'the request was not sent, since it is longer than the 1 MB that a server takes',
  'too-old':
    'the server does not know the request. Jobs, tasks and locks need ZooKeeper 3.6 or later',
  disconnected: 'not connected',
};

export class ZkError extends Error {
  override readonly name = 'ZkError';
  /** Which write of a `multi` failed. */
  index: number | undefined;

  constructor(
    readonly code: ZkErrorCode,
    readonly path: string,
    readonly serverCode?: number,
  ) {
    super(`ZooKeeper, at ${path}: ${EXPLANATIONS[code]}.`);
  }

  get explanation(): string {
    return EXPLANATIONS[this.code];
  }
}

/** A failure to connect that only a change of settings, here or on the server, can cure. */
export class Refusal extends Error {}

export function hasCode(error: unknown, ...codes: ZkErrorCode[]): error is ZkError {
  return error instanceof ZkError && codes.includes(error.code);
}

/** A `catch` handler that turns the given errors into undefined. */
export function ignoring(...codes: ZkErrorCode[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasCode(error, ...codes)) throw error;
    return undefined;
  };
}

export interface SessionTicket {
  readonly id: string;
  readonly password: string;
  /** As granted by the server. */
  readonly timeoutMs: number;
}

/**
 * Why a connection ended. `refused` means that a setting has to change, as for a `Refusal`.
 * `rebuffed` means that the server answered with an error code that this library does not know.
 */
export type Ending = 'expired' | 'broken' | 'refused' | 'rebuffed';

export interface ConnectionEvents {
  /** The server has caught up with the ensemble, so reads never go back in time. */
  opened(ticket: SessionTicket): void;
  /** A watch fired. Watches end with their connection. */
  changed(path: string, isDeleted: boolean): void;
  /** A step of a handshake, or a part of a reply, has come: the server is slow, but not silent. */
  progressed?(): void;
  ended(cause: Ending, detail: string): void;
}

/** One connection to one server. It never reconnects, and is silent once dropped or closed. */
export interface Connection {
  readonly send: Send;
  /** Hangs up and leaves the session alive. */
  drop(): void;
  /** Asks the server to end the session. True only if the server has said that it did. */
  close(): Promise<boolean>;
}

export interface ServerAddress {
  readonly host: string;
  readonly port: number;
}

/** The authority, the certificate and the key are each given as PEM, or as the path of a file. */
export interface TlsSettings {
  readonly ca?: string;
  readonly caFile?: string;
  readonly cert?: string;
  readonly certFile?: string;
  readonly key?: string;
  readonly keyFile?: string;
  readonly passphrase?: string;
  readonly servername?: string;
}

export interface Security {
  readonly tls?: TlsSettings;
  /** Both `sasl` and `auth` have the form `user:password`. */
  readonly sasl?: string;
  readonly auth?: string;
}

export function hasCredentials({ auth, sasl }: Security): boolean {
  return (auth ?? sasl) !== undefined;
}

export interface ConnectParameters extends Security {
  readonly server: ServerAddress;
  readonly sessionTimeoutMs: number;
  readonly resume?: SessionTicket;
  /**
   * The highest zxid that the client has seen. A server that has not reached this zxid hangs up.
   * The native client cannot send this field.
   */
  readonly seenZxid?: number;
}

/**
 * Opens a connection with the native client, the socket client or their in-memory twin. No event
 * fires before the connector has returned.
 */
export type Connector = (parameters: ConnectParameters, events: ConnectionEvents) => Connection;

export function formatAddress({ host, port }: ServerAddress): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}
