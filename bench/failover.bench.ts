/** This library beside Curator and a Redis lock, under the same faults and the same probe. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../test/support/paths';
import { drawChart } from './peers/chart';
import { type Contender, type ContenderName, contendersOn } from './peers/contenders';
import { FAULT_NAMES, type FaultName } from './peers/faults';
import { compileCurator, installPeers, startRedis } from './peers/install';
import { Results } from './peers/results';
import { toleratedStallMs } from './peers/stall';
import { printComparison, printTradeOff } from './peers/tables';
import { drawTradeOff } from './peers/trade-off-chart';
import { type Pace, runGroup, type Trial } from './peers/trials';
import type { Suite } from './suite';

const IMAGES = 'docs/images';

/** A release meets only this library's renewals and Redlock's retries; the span covers both. */
const RELEASE: Pace = { probeMs: 1, cycleMs: 500, watchMs: 100 };
/** Dozens of processes are probed at once here, so each is probed less often. */
const EXPIRY = { probeMs: 10, watchMs: 1000 };

function repeat(faults: FaultName[], trials: number): FaultName[] {
  return Array.from({ length: trials }, () => faults).flat();
}

function startExpiries(contender: Contender, trials: number): Promise<Trial[]>[] {
  const { releasesOn, groups, cycleMs } = contender;
  const faults = repeat(
    FAULT_NAMES.filter((fault) => !releasesOn.includes(fault)),
    trials,
  );
  return Array.from({ length: groups }, () => runGroup(contender, faults, { ...EXPIRY, cycleMs }));
}

export const run: Suite = async ({ server, trials }) => {
  await installPeers();
  const redis = await startRedis();
  const ports = { zookeeper: server.port, redis: redis.port };
  const contenders = contendersOn(ports, compileCurator('CuratorContender'));
  const all = Object.values(contenders);

  // These come first, so that the server's code is as warm for one contender as for the next.
  console.error('Timing the faults that end in an expiry, many groups at a time...');
  const groups = await Promise.all(all.flatMap((contender) => startExpiries(contender, trials)));
  for (const contender of all) {
    console.error(`Timing the faults that end in a release, alone: ${contender.label}...`);
    groups.push(await runGroup(contender, repeat(contender.releasesOn, trials), RELEASE));
  }
  const results = new Results(contenders, groups.flat());

  console.error('Finding the stall that each survives...');
  const stalls = results.names.map(async (name) => {
    const tooLongMs = 1.2 * Math.max(...results.takeovers(name, 'silent'));
    return [name, await toleratedStallMs(contenders[name], tooLongMs)];
  });
  const stallsMs: Record<ContenderName, number> = Object.fromEntries(await Promise.all(stalls));
  redis.stop();

  printComparison(results);
  printTradeOff(results, stallsMs);
  writeFileSync(join(ROOT, IMAGES, 'failover.svg'), drawChart(results, trials));
  writeFileSync(join(ROOT, IMAGES, 'tolerance.svg'), drawTradeOff(results, stallsMs));
  console.log(
    `\nThe probe ran every ${RELEASE.probeMs} ms around a release and every ${EXPIRY.probeMs} ms around an expiry, after which the old master was watched for ${EXPIRY.watchMs} ms. The charts are in ${IMAGES}.`,
  );
};
