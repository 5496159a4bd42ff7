import { type GroupAccess, patiently } from '../group/access';
import { sendCommand } from '../group/commands';
import { quoted } from '../support/text';
import { type MasterStatus, readMembership } from './group-status';

/**
 * Asks the master to step down, and gives that master. The request names one term, so that two
 * operators who ask at once depose one master. `term` is the one that the operator saw.
 */
export async function requestHandover(access: GroupAccess, term?: number): Promise<MasterStatus> {
  const { master, members } = await patiently(access, () => readMembership(access));
  if (!master) throw new Error('The group has no master to hand over.');
  if (term !== undefined && term !== master.term) {
    throw new Error(`Term ${term} is over already: ${quoted(master.id)} is master now.`);
  }
  if (!members.some(({ role }) => role === 'standby')) {
    throw new Error(`There is no standby to take over from ${quoted(master.id)}.`);
  }
  const command = { jobs: [], handover: master.term };
  await patiently(access, (signal) => sendCommand(access.client, access.layout, command, signal));
  return master;
}
