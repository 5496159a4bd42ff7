import * as v from 'valibot';
import { Failure } from '../support/failure';
import type { Member } from './member';

const memberFields = {
  id: v.string(),
  host: v.string(),
  pid: v.number(),
  metadata: v.record(v.string(), v.unknown()),
};

/** It counts only while `entry` is in the queue. */
export const MasterRecord = v.looseObject({
  ...memberFields,
  entry: v.string(),
  token: v.number(),
  leaseMs: v.number(),
});
export type MasterRecord = v.InferOutput<typeof MasterRecord>;

/** A `whileLeader` task that has not stayed up. `name` is its function's, which may be empty. */
const FailingTask = v.looseObject({ ...Failure.entries, name: v.string(), startedAt: v.number() });
export type FailingTask = v.InferOutput<typeof FailingTask>;

/** 0.3.0 refuses some calls while the group has a member below this level. */
export const LEVEL = 3;

export const MemberRecord = v.looseObject({
  ...memberFields,
  /** Short hashes of the jobs that it knows, one after another. */
  jobs: v.string(),
  failing: v.optional(v.array(FailingTask)),
  /** `LEVEL`, as its release has it. */
  level: v.optional(v.number()),
});
export type MemberRecord = v.InferOutput<typeof MemberRecord>;

/** The part of a member's record that changes: the work that it can do, and how that goes. */
export type MemberOffer = Pick<MemberRecord, 'jobs' | 'failing'>;

export function toMember({ id, host, pid, metadata }: Member): Member {
  return { id, host, pid, metadata };
}
