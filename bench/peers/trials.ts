/**
 * A trial has a master and one standby, each behind a relay of its own. The standby that takes over
 * is the master of the group's next trial, which begins when the dead member's traces are gone.
 */
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { systemClock } from '#lib/support/clock';
import { Link } from '../../test/support/link';
import { ContenderProcess } from './contender-process';
import type { Contender } from './contenders';
import { type Fault, type FaultName, FAULTS } from './faults';

export interface Pace {
  readonly probeMs: number;
  /** The fault comes at a random moment of a span this long. */
  readonly cycleMs: number;
  /** For how long the old master is watched once it has been replaced. */
  readonly watchMs: number;
}

export interface Trial {
  readonly contender: Contender;
  readonly fault: FaultName;
  /** From the fault until the standby read that it led. */
  readonly takeoverMs: number;
  /** From the fault until the old master last read that it led. */
  readonly beliefMs: number;
  /** The part of that after the takeover, or after the thaw. Undefined if there was none. */
  readonly overlapMs: number | undefined;
  /** It had not stopped when the watch ended, so both of those are lower bounds. */
  readonly stillBelieves: boolean;
}

/** Lets a new process finish compiling. */
const SETTLE_MS = 300;

/** One at a time, which keeps a core free and staggers the groups' faults. */
const boot = pLimit(1);

const living = new Set<ContenderProcess>();
process.on('exit', () => {
  for (const member of living) member.signalHost('SIGKILL');
});

export async function joinGroup(
  contender: Contender,
  group: string,
  probeMs: number,
): Promise<ContenderProcess> {
  const member = await boot(async () => {
    const link = await new Link(contender.port).open();
    const started = new ContenderProcess(contender.command, link, group, probeMs);
    living.add(started);
    await started.hear('up');
    return started;
  });
  await member.hear('ready');
  return member;
}

/** Takes faults off the list, which other groups may share, and tries each in one new group. */
export async function runGroup(
  contender: Contender,
  faults: FaultName[],
  pace: Pace,
): Promise<Trial[]> {
  const group = `bench-${randomUUID()}`;
  const join = (): Promise<ContenderProcess> => joinGroup(contender, group, pace.probeMs);
  const trials: Trial[] = [];
  let master: ContenderProcess | undefined;
  for (let fault = faults.shift(); fault; fault = faults.shift()) {
    master ??= await join();
    await master.hear('led');
    const standby = await join();
    trials.push({ contender, fault, ...(await measure(master, standby, FAULTS[fault], pace)) });
    await master.dispose();
    master = standby;
  }
  await master?.dispose();
  return trials;
}

async function measure(
  master: ContenderProcess,
  standby: ContenderProcess,
  fault: Fault,
  { cycleMs, watchMs }: Pace,
): Promise<Omit<Trial, 'contender' | 'fault'>> {
  if (!fault.withoutHooks) {
    master.tell('hooks');
    await master.hear('hooked');
  }
  await sleep(SETTLE_MS + Math.random() * cycleMs);

  const faultAtMs = systemClock.monoMs();
  fault.inject(master);
  await standby.hear('led');
  const takenAtMs = standby.firstLedAtMs!;
  if (takenAtMs < faultAtMs) throw new Error(`The standby led before "${fault.label}".`);

  const deposedAtMs = fault.revive ? systemClock.monoMs() : takenAtMs;
  fault.revive?.(master);
  await sleep(watchMs);
  const { lastLedAtMs } = master;
  return {
    takeoverMs: takenAtMs - faultAtMs,
    beliefMs: Math.max(0, lastLedAtMs - faultAtMs),
    overlapMs: lastLedAtMs > deposedAtMs ? lastLedAtMs - deposedAtMs : undefined,
    stillBelieves: lastLedAtMs > deposedAtMs + watchMs * 0.95,
  };
}
