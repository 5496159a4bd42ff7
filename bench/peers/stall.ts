/** The longest silence of its link that a master survives, when it comes at the worst moment. */
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Contender } from './contenders';
import { joinGroup } from './trials';

const PROBE_MS = 5;
const PRECISION = 0.03;
/** For the requests of the boot to end, and for a loss to show. */
const SETTLE_MS = 1500;

/** The stall begins as the master sends a renewal or a ping, when its last one is oldest. */
async function survives(contender: Contender, stallMs: number): Promise<boolean> {
  const group = `bench-${randomUUID()}`;
  const master = await joinGroup(contender, group, PROBE_MS);
  await master.hear('led');
  const standby = await joinGroup(contender, group, PROBE_MS);
  await sleep(SETTLE_MS);
  await master.link.silenceAtNextRequest();
  await sleep(stallMs);
  master.link.heal();
  await sleep(SETTLE_MS);
  const hasSurvived = !master.hasLost && standby.firstLedAtMs === undefined;
  await Promise.all([master.dispose(), standby.dispose()]);
  return hasSurvived;
}

/** By bisection, from a stall that is longer than the contender's whole lease or session. */
export async function toleratedStallMs(contender: Contender, tooLongMs: number): Promise<number> {
  let [lowMs, highMs] = [0, tooLongMs];
  while (highMs - lowMs > Math.max(highMs * PRECISION, PROBE_MS)) {
    const stallMs = (lowMs + highMs) / 2;
    if (await survives(contender, stallMs)) lowMs = stallMs;
    else highMs = stallMs;
  }
  return lowMs;
}
