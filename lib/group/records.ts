import * as v from 'valibot';
import { Failure } from '../support/failure';
import type { Member } from './member';

const memberFields = {
  id: v.string(),
  host: v.string(),
  pid: v.number(),
  metadata: v.record(v.string(), v.unknown()),
};

/** Says who the master is. The record is valid only while its `entry` is in the queue. */
export const MasterRecord = v.looseObject({
  ...memberFields,
  entry: v.string(),
  token: v.number(),
  leaseMs: v.number(),
});
export type MasterRecord = v.InferOutput<typeof MasterRecord>;

/**
 * A `whileLeader` task that has not stayed up. `name` is the name of the task's function, and may
 * be empty.
 */
const FailingTask = v.looseObject({ ...Failure.entries, name: v.string(), startedAt: v.number() });
export type FailingTask = v.InferOutput<typeof FailingTask>;

/** 0.3.0 refuses some calls while the group has a member below this level. */
export const LEVEL = 3;

export const MemberRecord = v.looseObject({
  ...memberFields,
  /** The keys of the member's jobs, handlers and tasks: short hashes, one after another. */
  jobs: v.string(),
  failing: v.optional(v.array(FailingTask)),
  /** The value of `LEVEL` in the release that the member runs. */
  level: v.optional(v.number()),
});
export type MemberRecord = v.InferOutput<typeof MemberRecord>;

/** The part of a member's record that changes: the work that it can do, and its failing tasks. */
export type MemberOffer = Pick<MemberRecord, 'jobs' | 'failing'>;

export function toMember({ id, host, pid, metadata }: Member): Member {
  return { id, host, pid, metadata };
}
