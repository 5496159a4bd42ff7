import { join } from 'node:path';
import fc from 'fast-check';
import { ROOT } from '../support/paths';
import { loadLibrary } from './member';
import { scenarios } from './scenario';
import { World } from './world';

export function play(scenario, { dist = join(ROOT, 'dist'), print = undefined as any } = {}) {
  return new World(loadLibrary(dist), scenario, print).play();
}

/**
 * Plays the history of one seed. If it breaks a guarantee, gives the violation and its scenario:
 * with `print`, the smallest scenario that still fails, whose trace is printed.
 */
export async function simulate(
  seed: number,
  { dist = join(ROOT, 'dist'), print = undefined as any } = {},
) {
  let totals = { terms: 0, runs: 0 };
  const property = fc.asyncProperty(scenarios, async (scenario) => {
    totals = await play(scenario, { dist });
  });
  const result = await fc.check(property, {
    seed,
    numRuns: 1,
    unbiased: true,
    endOnFailure: !print,
    ...(print && { interruptAfterTimeLimit: 15_000 }),
  });
  const [scenario] =
    result.counterexample ?? fc.sample(scenarios, { seed, numRuns: print ? 1 : 0, unbiased: true });
  if (print) {
    print(JSON.stringify(scenario));
    await play(scenario, { dist, print }).catch(() => {});
  }
  return { ...totals, error: result.errorInstance as any };
}
