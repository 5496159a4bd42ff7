/** The only import of the native binding, typed as it behaves: its own types are partly wrong. */
import type { EventEmitter } from 'node:events';
import { createRequire } from 'node:module';
import { messageOf } from '../../support/errors';

export interface NativeStat {
  czxid: number;
  mzxid: number;
  mtime: Date;
  version: number;
  cversion: number;
  aversion: number;
  dataLength: number;
  numChildren: number;
}

export type Done<T extends unknown[] = []> = (code: number, text: string, ...result: T) => void;

/** A call that returns a code other than 0 never calls back. */
export interface NativeCalls {
  a_get(path: string, watch: boolean, done: Done<[NativeStat, Buffer | null]>): number;
  a_exists(path: string, watch: boolean, done: Done<[NativeStat]>): number;
  a_get_children(path: string, watch: boolean, done: Done<[string[]]>): number;
  a_create(path: string, data: string, flags: number, done: Done<[string]>): number;
  a_set(path: string, data: string, version: number, done: Done<[NativeStat]>): number;
  a_delete_(path: string, version: number, done: Done): number;
  a_sync(path: string, done: Done): number;
  set_servers(servers: string): number;
  init(config: object): unknown;
  close(): void;
  readonly client_id: string;
  readonly client_password: string;
  readonly timeout: number;
  /** Reliable only when it says that there is no connection. */
  readonly state: number;
}

/**
 * Calls go straight to `native`, since the package's wrapper formats the arguments of every call
 * for its log, even when that log is off.
 */
export type Binding = new () => EventEmitter & { readonly native: NativeCalls };

const PACKAGE = 'zookeeper';
/** The version is pinned because the connector leans on private parts of the package. */
const VERSIONS = /^7\.3\./;

/** The path of the package's manifest. It is looked up at run time, out of a bundler's sight. */
export function findBinding(): string | undefined {
  try {
    return createRequire(__filename).resolve(`${PACKAGE}/package.json`);
  } catch {
    return undefined;
  }
}

export function loadBinding(manifestPath: string | undefined): Binding {
  try {
    if (manifestPath === undefined) throw new Error('it is not installed');
    const load = createRequire(manifestPath);
    const { version } = load(manifestPath) as { version: string };
    if (!VERSIONS.test(version)) throw new Error(`its version is ${version}, not 7.3`);
    return load('./') as Binding;
  } catch (error) {
    const cause = messageOf(error).split('\n')[0]?.trim();
    const fix =
      (error as NodeJS.ErrnoException).code === 'ERR_DLOPEN_DISABLED'
        ? 'Pass --allow-addons'
        : 'Install it with a compiler and with its install script approved';
    throw new Error(
      `"client" is 'native', but the "${PACKAGE}" package cannot be loaded (${cause}). ${fix}, or leave "client" out.`,
      { cause: error },
    );
  }
}
