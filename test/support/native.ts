import { execFileSync } from 'node:child_process';
import { ROOT } from './paths';

/** Whether the optional `zookeeper` package is built. With REQUIRE_NATIVE set, it has to be. */
export const HAS_NATIVE = (() => {
  try {
    execFileSync(process.execPath, ['-e', 'require("zookeeper")'], { cwd: ROOT, stdio: 'pipe' });
    return true;
  } catch (error) {
    if (process.env.REQUIRE_NATIVE) throw error;
    return false;
  }
})();

export const CLIENTS = HAS_NATIVE ? ['native', 'socket'] : ['socket'];
