import { cpSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { ROOT } from '../support/paths';
import { simulate } from './simulate';

export const range = (count, from = 0) => Array.from({ length: count }, (_, index) => from + index);

/** The first violation of a guarantee that matches, in words. */
export async function firstViolation(
  seeds,
  { kind = 'faults', dist = undefined as any, guarantee = '' } = {},
) {
  for (const seed of seeds) {
    const { error } = await simulate(seed, { kind, dist });
    if (error && new RegExp(guarantee).test(error.guarantee))
      return `${error.message}. Replay: npm run simulate -- --kind ${kind} --seed ${seed}`;
    await setImmediate();
  }
  return undefined;
}

/** Gives the folder of a copy of the build with that bug. */
export function plant([files, right, wrong]: any[]): string {
  const dist = mkdtempSync(join(ROOT, 'build', 'faulty-'));
  cpSync(join(ROOT, 'dist'), dist, { recursive: true });
  // The simulated server has the errors and the limits of the original.
  for (const shared of ['zookeeper/protocol.js', 'zookeeper/limits.js']) {
    const original = JSON.stringify(join(ROOT, 'dist', shared));
    writeFileSync(join(dist, shared), `module.exports = require(${original});`);
  }
  for (const [index, piece] of [right].flat().entries()) {
    const path = join(dist, typeof files === 'string' ? files : files[index]);
    const source = readFileSync(path, 'utf8');
    if (!source.includes(piece)) throw new Error(`${path} no longer has: ${piece}`);
    writeFileSync(path, source.replace(piece, [wrong].flat()[index]));
  }
  return dist;
}
