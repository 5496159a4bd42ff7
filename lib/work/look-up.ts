/**
 * The only way to get from a name to its records. A look-up takes a few requests, however large the
 * group is.
 */
import type { GroupAccess } from '../group/access';
import { announcedKeys, readGroup } from '../group/group';
import { isLive, type Kind, kindOf } from '../group/names';
import { activeHandlerOf } from '../jobs/state/expiry';
import type { JobRecord } from '../jobs/state/record';
import { JOB_CODEC } from '../jobs/store/codec';
import { UnavailableError, UnknownJobError } from '../support/call-errors';
import { quoted } from '../support/text';
import { nodeName, pathIn } from '../zookeeper/node-name';
import { decode, newerFormat } from '../zookeeper/record';

export interface Located {
  readonly path: string;
  readonly record: JobRecord;
}

export interface Found {
  /** The kind of work that has the name. The record of that work may not have been written yet. */
  readonly kind: Kind | undefined;
  readonly stored?: Located;
  readonly declared?: Located;
  /** What is left of a stored schedule that was removed. Its last run may still be under way. */
  readonly removed?: Located;
  readonly hasTask: boolean;
}

/** What the caller's own replica has, which the group may not have heard of yet. */
export interface LocalWork {
  readonly firstRecord?: JobRecord;
  readonly hasTask?: boolean;
}

/** Throws if a record that cannot be read might be the job's, so that no caller denies the job. */
export async function lookUp(
  { client, layout }: GroupAccess,
  name: string,
  local: LocalWork = {},
): Promise<Found> {
  const segment = nodeName(name);
  let isDamaged = false;
  const locate = async (parent: string, first?: JobRecord): Promise<Located | undefined> => {
    const path = `${parent}/${segment}`;
    const { kind, record = first } = decode(JOB_CODEC, (await client.get(path))?.data);
    if (kind === 'newer') throw newerFormat(`Job ${quoted(name)}`);
    if (kind === 'garbage') isDamaged = true;
    return record && { path, record };
  };
  const [, schedule, declared, task] = await Promise.all([
    client.sync(layout.jobs),
    locate(layout.schedules),
    locate(layout.jobs, local.firstRecord),
    client.stat(`${layout.tasks}/${segment}`),
  ]);
  const hasTask = Boolean(task ?? local.hasTask);
  const [stored, removed] = schedule?.record.isRemoved ? [undefined, schedule] : [schedule];
  const found = { stored, declared, removed, hasTask };
  if (isDamaged && !stored && !declared && !hasTask) {
    throw new UnavailableError(
      `The record of job ${quoted(name)} is damaged. The command "status" says how to mend it.`,
    );
  }
  if (!declared && !hasTask) return { ...found, kind: stored && 'stored' };
  if (!stored && local.firstRecord) return { ...found, kind: 'declared' };
  if (!stored && local.hasTask) return { ...found, kind: 'task' };
  const keys = announcedKeys(await readGroup(client, layout));
  const records = {
    handler: activeHandlerOf(stored?.record),
    stored: Boolean(stored),
    declared: Boolean(declared),
    task: hasTask,
  };
  return { ...found, kind: kindOf(name, records, keys) };
}

/** Throws unless a replica has the handler, or has had it. */
export async function requireHandler({ client, layout }: GroupAccess, name: string): Promise<void> {
  const [group, stat] = await Promise.all([
    readGroup(client, layout),
    client.stat(pathIn(layout.handlers, name)),
  ]);
  if (stat || isLive('stored', name, name, announcedKeys(group))) return;
  throw new UnknownJobError(name, `There is no handler ${quoted(name)}.`);
}
