import * as v from 'valibot';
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

export const MemberRecord = v.looseObject({
  ...memberFields,
  /** Short hashes of the jobs that it knows, one after another. */
  jobs: v.string(),
  /** Absent for 0.1.0, which knows no data and no cancelling. */
  level: v.optional(v.number()),
});
export type MemberRecord = v.InferOutput<typeof MemberRecord>;

export function toMember({ id, host, pid, metadata }: Member): Member {
  return { id, host, pid, metadata };
}
