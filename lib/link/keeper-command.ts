/** How this runtime starts a keeper, and whether it can. */
import type { SpawnOptions } from 'node:child_process';
import type { KeeperSettings } from '../keeper/messages';
import { findBinding } from '../zookeeper/native/binding';

/** The keeper holds little data, and these flags keep its memory small. */
const SMALL_FLAGS = ['--max-semi-space-size=4', '--v8-pool-size=1'];
/**
 * The variables that the keeper inherits from the app. Any other variable may hold a secret, or
 * load a debugger or a tracer. On Windows, Node adds the variables that the system needs.
 */
const VARIABLES = [
  // To start the program.
  'LD_LIBRARY_PATH',
  'LD_PRELOAD',
  'DYLD_LIBRARY_PATH',
  'DYLD_FALLBACK_LIBRARY_PATH',
  'ELECTRON_RUN_AS_NODE',
  'OPENSSL_CONF',
  'OPENSSL_MODULES',
  'UV_USE_IO_URING',
  // To resolve names as the app does.
  'HOSTALIASES',
  'LOCALDOMAIN',
  'RES_OPTIONS',
];
const TLS_VARIABLES = [
  'NODE_EXTRA_CA_CERTS',
  'NODE_USE_SYSTEM_CA',
  'SSL_CERT_DIR',
  'SSL_CERT_FILE',
];
const TLS_FLAG =
  /^"?--(use-\w+-ca|tls-m(in|ax)-v[\d.]+|(enable|force)-fips|tls-cipher-list|openssl-config)("|=|$)/;
/** A flag whose value follows as a word of its own. */
const TLS_FLAG_BEFORE_VALUE = /^"?--(tls-cipher-list|openssl-config)"?$/;
/** A word of `NODE_OPTIONS`, which may have spaces between double quotes. */
const WORD = /("(\\.|[^"\\])*"|[^\s"])+/g;

/** Throws on a runtime that can have no keeper. */
export function checkRuntime(): void {
  const refuse = (problem: string): never => {
    throw new Error(`ZkLeaderModule: its keeper is a child process of Node.js, but ${problem}.`);
  };
  for (const name of ['Bun', 'Deno']) {
    if (name.toLowerCase() in process.versions) refuse(`this is ${name}. Run the app with node`);
  }
  // `getBuiltinModule` came in Node.js 20.16 and 22.3, later than every other API that is used.
  if (typeof process.getBuiltinModule !== 'function') {
    refuse(`${process.version} is too old. Use 20.19, 22.3 or later`);
  }
  const sea = process.getBuiltinModule('node:sea') as { isSea(): boolean } | undefined;
  // A single executable would start the app instead of a keeper, and that app would start another.
  if (sea?.isSea()) refuse('this is a single executable. Run the bundle with node');
  if ((process.permission as typeof process.permission | undefined)?.has('child') === false) {
    refuse('the permission model forbids one. Pass --allow-child-process');
  }
}

/** The script comes on standard input. The last argument only names the process for `ps`. */
export function keeperCommand({ tls }: KeeperSettings): { args: string[]; options: SpawnOptions } {
  const { env, execArgv } = process;
  const names = tls ? [...VARIABLES, ...TLS_VARIABLES] : VARIABLES;
  const tlsFlags = tls ? tlsFlagsIn(execArgv) : [];
  const tlsOptions = tls ? tlsFlagsIn(env.NODE_OPTIONS?.match(WORD) ?? []) : [];
  return {
    args: [...SMALL_FLAGS, ...tlsFlags, '--input-type=commonjs', '-', 'nestjs-zk-leader-keeper'],
    options: {
      env: {
        ...Object.fromEntries(Object.entries(env).filter(([name]) => names.includes(name))),
        NODE_OPTIONS: tlsOptions.join(' ') || undefined,
        ZK_KEEPER_BINDING: findBinding(),
      },
      // On Windows a child that is not detached is killed with its parent, before the child can
      // release the lease.
      detached: process.platform === 'win32',
      windowsHide: true,
    },
  };
}

function tlsFlagsIn(words: readonly string[]): string[] {
  return words.filter(
    (word, index) => TLS_FLAG.test(word) || TLS_FLAG_BEFORE_VALUE.test(words[index - 1] ?? ''),
  );
}
