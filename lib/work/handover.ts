import { type GroupAccess, retryBriefly } from '../group/access';
import { announceHandover } from '../group/commands';
import { type Group, readGroup } from '../group/group';
import { sessionOf } from '../group/layout';
import { quoted } from '../support/text';

/**
 * Asks the master to step down, and gives the group as it was before. The request names one term,
 * so that two operators who ask at once depose only one master. `term` is the term that the
 * operator saw.
 */
export async function requestHandover(access: GroupAccess, term?: number): Promise<Group> {
  const group = await findHandover(access, term);
  const { token } = group.master!;
  await retryBriefly(access, () => announceHandover(access.client, access.layout, token));
  return group;
}

/** Gives the group, and throws unless it has a master in that term and a standby. */
export async function findHandover(access: GroupAccess, term?: number): Promise<Group> {
  const { client, layout } = access;
  const group = await retryBriefly(access, () => readGroup(client, layout));
  const { master, members } = group;
  if (!master) throw new Error('The group has no master to hand over.');
  if (term !== undefined && term !== master.token) {
    throw new Error(`Term ${term} is over already: ${quoted(master.id)} is master now.`);
  }
  if (!members.some(({ queued, session }) => queued && session !== sessionOf(master.entry))) {
    throw new Error(`There is no standby to take over from ${quoted(master.id)}.`);
  }
  return group;
}
