/**
 * Removes a stored schedule, and erases what the schedule has left in other znodes. Each step is
 * safe to repeat.
 *
 * Invariant: a stack is deleted before its name is erased from the record.
 */
import { type GroupAccess, retryBriefly } from '../group/access';
import { eraseStack } from '../group/stacks';
import { START_WITHIN_MS } from '../jobs/limits';
import { hasGoneWrong } from '../jobs/state/entry';
import { historyOf } from '../jobs/state/packed-history';
import { BLANK_SHARD, type JobRecord, type Run } from '../jobs/state/record';
import { step } from '../jobs/state/step';
import { jobToJson, SHARD_CODEC } from '../jobs/store/codec';
import { JobNode } from '../jobs/store/job-node';
import { InvalidRequestError } from '../support/call-errors';
import { sleep } from '../support/clock';
import { range } from '../support/lists';
import { quoted } from '../support/text';
import { pathIn } from '../zookeeper/node-name';
import { ignoring } from '../zookeeper/protocol';
import { encode, newerFormat } from '../zookeeper/record';
import { bytesOf, childrenOf, isShard } from './footprint';
import type { Steering } from './job-admin';

/** Lengthens the wait for a runner, whose clock may tick at a different rate than this host's. */
const START_MARGIN = 1.05;

/** As `removeStored`, but it refuses the name of a declared job. */
export async function unscheduleJob(
  { access, admin }: Steering,
  name: string,
  isMeant?: (record: JobRecord) => boolean,
): Promise<boolean> {
  const { stored, declared, removed } = await retryBriefly(access, () => admin.lookUp(name));
  if (!stored && declared) {
    throw new InvalidRequestError(
      'name',
      `Job ${quoted(name)} is declared in code, and is no stored schedule. Pause it, or remove it there.`,
    );
  }
  // A schedule that is removed already is removed again. The earlier caller may have died halfway,
  // or may still be waiting for the schedule's runner.
  return (stored ?? removed) !== undefined && removeStored({ access, admin }, name, isMeant);
}

/**
 * Gives true if there was such a schedule, and `isMeant` did not refuse it. Once the promise has
 * resolved, no run of the removed schedule starts.
 */
export function removeStored(
  { access, admin }: Steering,
  name: string,
  isMeant?: (record: JobRecord) => boolean,
): Promise<boolean> {
  const path = pathIn(access.layout.schedules, name);
  let wasThere = false;
  const mayRemove = (record: JobRecord): boolean => (wasThere = isMeant?.(record) ?? true);
  return retryBriefly(access, async (signal) => {
    const runs = await removeSchedule(access, name, path, signal, mayRemove);

    // A runner that has not heard of the removal may still call the handler, but only within its
    // run's `startWithinMs`.
    const waits = runs.map(({ id, startWithinMs = START_WITHIN_MS }) =>
      admin.local?.hasStarted(id) ? 0 : startWithinMs,
    );
    if (waits.some(Boolean)) await sleep(access.clock, Math.max(...waits) * START_MARGIN);
    return wasThere;
  });
}

/**
 * Removes the schedule and its shards, and gives their runs that are under way. `mayRemove` is
 * asked about each version of the record that the removal would replace.
 */
async function removeSchedule(
  access: GroupAccess,
  name: string,
  path: string,
  signal: AbortSignal,
  mayRemove: (record: JobRecord) => boolean,
): Promise<Run[]> {
  const node = new JobNode(access, path);
  for (;;) {
    const reading = await node.find();
    if (reading?.kind === 'newer') throw newerFormat(`Job ${quoted(name)}`);
    if (!reading?.record) return [];
    const { record } = reading;
    if (!record.isRemoved && !mayRemove(record)) return [];
    const children = await childrenOf(access, { path, ...reading });
    const doomed = children.filter((child) => !isShard(child.name));
    const next = step(record, { type: 'remove' }, 0);
    await eraseStacks(access, record);
    const options = {
      edited: name,
      writes: doomed.map(({ deletion }) => deletion),
      otherBytes: -bytesOf(doomed),
    };
    const isDue = doomed.length > 0 || encode(jobToJson(next)) !== encode(jobToJson(record));
    if (isDue && !(await node.write(reading, next, signal, options))) continue;

    if (record.isRemoved || historyOf(record).some(hasGoneWrong)) {
      // The census, which is the stored status of a large group, may quote the schedule's error. If
      // an earlier try has erased the history, it is no longer known whether there was an error.
      await access.client.remove(access.layout.census);
    }
    const { run } = record;
    const { serial, shards = 0 } = run?.split ?? {};
    // The children may include the shards of a larger count, from before a deploy.
    const segments = new Set([
      ...range(shards).map(String),
      ...children.map((child) => child.name).filter(isShard),
    ]);
    const runs = await Promise.all(
      [...segments].map((segment) =>
        removeShard(access, name, `${path}/${segment}`, serial, signal),
      ),
    );
    return [run?.split ? undefined : run, ...runs].filter((each) => each !== undefined);
  }
}

/**
 * Removes one shard, and gives the shard's run if one is under way. `serial` is the serial of the
 * job's open split, which the shard must not take up any more.
 */
async function removeShard(
  access: GroupAccess,
  name: string,
  path: string,
  serial: number | undefined,
  signal: AbortSignal,
): Promise<Run | undefined> {
  const node = new JobNode(access, path, SHARD_CODEC);
  for (;;) {
    // If a quota refuses to create the shard's znode here, it refuses the shard's runner too. So
    // the shard cannot start, and the error is ignored.
    const reading = await (serial === undefined
      ? node.find()
      : node.read().catch(ignoring('quota')));
    if (!reading || reading.kind === 'newer') return undefined;
    const record = reading.record ?? BLANK_SHARD;
    const next = {
      ...step(record, { type: 'remove' }, 0),
      splitSerial: Math.max(record.splitSerial, serial ?? 0),
    };
    await eraseStacks(access, record);
    if (await node.write(reading, next, signal, { edited: name })) return next.run;
  }
}

async function eraseStacks(access: GroupAccess, record: JobRecord): Promise<void> {
  const stacks = new Set(historyOf(record).flatMap(({ stack }) => stack ?? []));
  await Promise.all([...stacks].map((names) => eraseStack(access, names)));
}
