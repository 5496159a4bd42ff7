/** What a member with 0.2.0 would get wrong is refused while one has the work. */
import type { GroupAccess } from '../group/access';
import { readGroup } from '../group/group';
import { handlerKeys } from '../group/names';
import { declaredKeys, parseKeys } from '../group/placement';
import { isOld } from '../group/records';
import type { JobRecord } from '../jobs/record/records';
import { UnavailableError } from '../support/call-errors';
import { quoted } from '../support/text';

/** For a sharded tick that is to carry on. */
export function refuseOldShards(access: GroupAccess, { name, handler }: JobRecord): Promise<void> {
  return refuse(
    access,
    handler === undefined ? declaredKeys(name) : handlerKeys(handler),
    `Job ${quoted(name)} is also on a replica whose older nestjs-zk-leader would run every shard again. Finish the deploy first, or trigger it with fresh: true.`,
  );
}

export function refuseOldPause(access: GroupAccess, handler: string): Promise<void> {
  return refuse(
    access,
    handlerKeys(handler),
    `Handler ${quoted(handler)} is also on a replica whose older nestjs-zk-leader would not heed its pause. Finish the deploy first.`,
  );
}

async function refuse({ client, layout }: GroupAccess, keys: string[], why: string): Promise<void> {
  const { members } = await readGroup(client, layout);
  const hasOld = members.some(
    ({ record }) => isOld(record) && parseKeys(record.jobs).some((key) => keys.includes(key)),
  );
  if (hasOld) throw new UnavailableError(why);
}
