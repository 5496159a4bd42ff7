/** Ownership is only advice. Two replicas may both think that they own a job; the claim decides. */
import type { MemberContext } from '../../claims/member-context';
import type { Runnable } from './runnable';

type Placed = Pick<Runnable, 'key' | 'placement' | 'seed'>;

/** The session that is to run the job. Undefined while that is not known. */
export function ownerOf(
  { view }: MemberContext,
  { key, placement }: Placed,
  seed?: string,
): string | undefined {
  return view.ownerOf(key, placement, placement === 'spread' ? seed : undefined);
}

export function isOwnedHere(context: MemberContext, job: Placed, seed = job.seed): boolean {
  const { session } = context.link.view;
  if (!context.isWorking() || session === undefined) return false;
  if (job.placement === 'spread') return ownerOf(context, job, seed) === session;
  if (context.leadership.isLeader) return true;
  // A standby owns a job that is placed on the master only if the master lacks the job. The view
  // may still name this replica as the master after its term has ended, which does not count.
  return ownerOf(context, job) === session && context.view.placement.master !== session;
}

/**
 * At each tick the master checks on the owner, so that a lost host does not hold the job up until
 * its session expires.
 */
export function checkOnOwner(context: MemberContext, job: Placed, seed?: string): void {
  const owner = ownerOf(context, job, seed);
  if (owner !== undefined) context.link.probe(owner);
}
