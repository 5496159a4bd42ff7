/** This library beside Curator and a Redis lock, under the same faults and the same probe. */
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { ROOT } from '../test/support/paths';
import { drawChart } from './peers/chart';
import { type Contender, contendersOn } from './peers/contenders';
import { FAULT_NAMES, type FaultName } from './peers/faults';
import { compileCurator, installPeers, startRedis } from './peers/install';
import { Results } from './peers/results';
import { printComparison, printTargets } from './peers/tables';
import { type Pace, runGroup, type Trial } from './peers/trials';
import type { Suite } from './suite';

const CHART = 'docs/images/failover.svg';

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
  redis.stop();

  const results = new Results(contenders, groups.flat());
  printComparison(results);
  printTargets(results, RELEASE.probeMs);
  mkdirSync(dirname(join(ROOT, CHART)), { recursive: true });
  writeFileSync(join(ROOT, CHART), drawChart(results, trials));
  console.log(
    `\nThe probe ran every ${RELEASE.probeMs} ms around a release and every ${EXPIRY.probeMs} ms around an expiry, after which the old master was watched for ${EXPIRY.watchMs} ms. The chart is in ${CHART}.`,
  );
};
