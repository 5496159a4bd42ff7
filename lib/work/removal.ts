/**
 * Removes a stored schedule, and erases what it has left in other znodes. Each step is safe to repeat.
 *
 * Invariant: a stack is deleted before the record that names it forgets it.
 */
import type { GroupAccess } from '../group/access';
import { eraseStack } from '../group/stacks';
import { hasGoneWrong } from '../jobs/record/causes';
import { removed, removedPart } from '../jobs/record/edits';
import { historyOf } from '../jobs/record/history';
import { JobNode } from '../jobs/record/job-node';
import { JobRecord, type RunMark, type RunRecord, ShardRecord } from '../jobs/record/records';
import { quoted } from '../support/text';
import { ANY_VERSION, ignoring } from '../zookeeper/protocol';
import { newerFormat } from '../zookeeper/record';
import { bytesOf, childrenOf, isShard } from './footprint';

/** Gives the claims that stand, on the schedule and on its shards. */
export async function removeSchedule(
  access: GroupAccess,
  name: string,
  path: string,
  signal: AbortSignal,
): Promise<RunMark[]> {
  const node = new JobNode(access, path, JobRecord);
  for (;;) {
    const reading = await node.find();
    if (reading?.kind === 'newer') throw newerFormat(`Job ${quoted(name)}`);
    if (!reading?.record) return [];
    const { record } = reading;
    const children = await childrenOf(access, { path, ...reading });
    const doomed = children.filter((child) => !isShard(child.name));
    const next = removed(record);
    await eraseStacks(access, record);
    const options = {
      edited: name,
      writes: doomed.map(({ deletion }) => deletion),
      otherBytes: -bytesOf(doomed),
    };
    const isDue = next !== undefined || doomed.length > 0;
    if (isDue && !(await node.write(reading, next ?? record, signal, options))) continue;

    if (historyOf(record).some(hasGoneWrong)) {
      // The status of a large group may quote its error.
      await access.client.delete(access.layout.census, ANY_VERSION).catch(ignoring('no-node'));
    }
    const { claim } = record;
    const { serial, shards = 0 } = claim?.deal ?? {};
    // Also the shards of a larger count, from before a deploy.
    const segments = new Set([
      ...Array.from({ length: shards }, (_, index) => String(index)),
      ...children.map((child) => child.name).filter(isShard),
    ]);
    const claims = await Promise.all(
      [...segments].map((segment) =>
        removeShard(access, name, `${path}/${segment}`, serial, signal),
      ),
    );
    return [claim?.deal ? undefined : claim, ...claims].filter((each) => each !== undefined);
  }
}

/** Gives its claim. `serial` is that of the split which it must not take up any more. */
async function removeShard(
  access: GroupAccess,
  name: string,
  path: string,
  serial: number | undefined,
  signal: AbortSignal,
): Promise<RunMark | undefined> {
  const node = new JobNode(access, path, ShardRecord);
  for (;;) {
    // Where a quota refuses a znode for the shard, it refuses one to the shard's runner too.
    const reading = await (serial === undefined
      ? node.find()
      : node.read().catch(ignoring('quota')));
    const next = reading && reading.kind !== 'newer' && removedPart(reading.record, serial);
    if (!next) return undefined;
    if (reading.record) await eraseStacks(access, reading.record);
    if (await node.write(reading, next, signal, { edited: name })) return next.claim;
  }
}

async function eraseStacks(access: GroupAccess, record: RunRecord): Promise<void> {
  const stacks = new Set(historyOf(record).flatMap(({ stack }) => stack ?? []));
  await Promise.all([...stacks].map((names) => eraseStack(access, names)));
}
