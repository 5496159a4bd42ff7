/** How this runtime starts a keeper, and whether it can. */
import type { SpawnOptions } from 'node:child_process';
import { findBinding } from '../zookeeper/native/binding';
import type { KeeperSettings } from '../keeper/messages';

/** The keeper holds on to little; these keep it small. */
const SMALL_FLAGS = ['--max-semi-space-size=4', '--v8-pool-size=1'];
/** What would make it open a debugger, load a tracer or join a cluster, and the secrets. */
const NOT_INHERITED = /^(NODE_|ZK_|WATCH_REPORT_DEPENDENCIES$)/;
const TLS_VARIABLE = /^NODE_(EXTRA_CA_CERTS|USE_SYSTEM_CA)$/;
const TLS_FLAG =
  /^--(use-\w+-ca|tls-m(in|ax)-v[\d.]+|(enable|force)-fips|(tls-cipher-list|openssl-config)=.*)$/;

/** Throws on a runtime that can have no keeper. */
export function checkRuntime(): void {
  const refuse = (problem: string): never => {
    throw new Error(`ZkLeaderModule: its keeper is a child process of Node.js, but ${problem}.`);
  };
  for (const name of ['Bun', 'Deno']) {
    if (name.toLowerCase() in process.versions) refuse(`this is ${name}. Run the app with node`);
  }
  const sea = process.getBuiltinModule('node:sea') as { isSea(): boolean } | undefined;
  // It would start the app again, which would start another in turn.
  if (sea?.isSea()) refuse('this is a single executable. Run the bundle with node');
  if ((process.permission as typeof process.permission | undefined)?.has('child') === false) {
    refuse('the permission model forbids one. Pass --allow-child-process');
  }
}

/** The script comes on standard input. The last argument only names the process for `ps`. */
export function keeperCommand({ tls }: KeeperSettings): { args: string[]; options: SpawnOptions } {
  const { env, execArgv } = process;
  const isInherited = (name: string): boolean =>
    !NOT_INHERITED.test(name) || (tls !== undefined && TLS_VARIABLE.test(name));
  const flags = [...(env.NODE_OPTIONS?.split(/\s+/) ?? []), ...execArgv];
  const tlsFlags = tls ? flags.filter((flag) => TLS_FLAG.test(flag)) : [];
  return {
    args: [...SMALL_FLAGS, ...tlsFlags, '--input-type=commonjs', '-', 'nestjs-zk-leader-keeper'],
    options: {
      env: {
        ...Object.fromEntries(Object.entries(env).filter(([name]) => isInherited(name))),
        ZK_KEEPER_BINDING: findBinding(),
      },
      // On Windows any other child is killed with its parent, before it can release the lease.
      detached: process.platform === 'win32',
      windowsHide: true,
    },
  };
}
