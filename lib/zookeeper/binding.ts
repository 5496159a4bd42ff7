/** The only import of the native binding, typed as it behaves: its own types are partly wrong. */
import type { EventEmitter } from 'node:events';
import { messageOf } from '../support/errors';

export interface NativeStat {
  czxid: number;
  mzxid: number;
  mtime: Date;
  version: number;
  aversion: number;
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
  a_set_acl(path: string, version: number, acl: object[], done: Done): number;
  add_auth(scheme: string, credentials: string, done: Done): number;
  set_servers(servers: string): number;
  init(config: object): unknown;
  close(): void;
  readonly client_id: string;
  readonly client_password: string;
  readonly timeout: number;
  /** Reliable only when it says that there is no connection. */
  readonly state: number;
}

/** Calls go to `native`, since the wrapper formats the arguments of each for a log that is off. */
export type Binding = new () => EventEmitter & { readonly native: NativeCalls };

/** Both managers need the script approved, or their `rebuild` can succeed and build nothing. */
const FIXES = {
  npm: 'run `npm pkg set allowScripts.zookeeper=true --json && npm rebuild zookeeper --ignore-scripts=false`',
  pnpm: 'put `allowBuilds: { zookeeper: true }` in pnpm-workspace.yaml and run `pnpm rebuild zookeeper --config.ignore-scripts=false`',
};

export function loadBinding(): Binding {
  try {
    return require('zookeeper') as Binding;
  } catch (error) {
    // pnpm keeps packages under `.pnpm`, or in its store.
    const manager = /[\\/]\.?pnpm[\\/]/.test(__dirname) ? 'pnpm' : 'npm';
    throw new Error(
      [
        `The native "zookeeper" binding cannot be loaded (${messageOf(error).split('\n')[0]?.trim()}).`,
        'Its install script compiles it, with make, a C++ compiler and Python',
        '(Debian: apt-get install build-essential python3).',
        `With ${manager}, ${FIXES[manager]}.`,
      ].join(' '),
      { cause: error },
    );
  }
}
