import { resolveSettings, type Settings } from '../options';
import { unquoted } from '../support/validation';

export interface Target extends Settings {
  /** False if no group was named. The server is then asked which ones there are. */
  readonly isNamed: boolean;
}

/**
 * How long to wait for a silent server. It is longer than an app's default, since an operator is
 * often further from the servers than the app is, and has no lease to keep.
 */
const PATIENCE_MS = 1000;

/** The library's own settings, from the flags or from its environment variables. */
export function resolveTarget(
  subject: string,
  { connect, name }: { connect?: string; name?: string },
  env: NodeJS.ProcessEnv,
): Target {
  const isSet = (flag?: string, variable = ''): boolean => unquoted(flag ?? variable) !== '';
  if (!isSet(connect, env.ZK_CONNECT)) {
    throw new Error("Pass --connect or set ZK_CONNECT, such as 'zk1:2181,zk2:2181'.");
  }
  const isNamed = isSet(name, env.ZK_LEADER_NAME);
  const settings = resolveSettings(
    { connect, name: isNamed ? name : 'unnamed', standalone: false },
    env,
    subject,
  );
  return { ...settings, patienceMs: PATIENCE_MS, isNamed };
}
