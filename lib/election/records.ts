import * as v from 'valibot';
import type { Member } from './member';

export const MAX_LEASE_MS = 86_400_000;

const memberFields = {
  id: v.string(),
  host: v.string(),
  pid: v.number(),
  metadata: v.record(v.string(), v.unknown()),
};

export const LeaseRecord = v.looseObject({
  /** Of the node that this was written for. Versions start again in a recreated one. */
  czxid: v.number(),
  /** Random per app. Unlike a session, it outlives an expiry; unlike an id, it is unique. */
  holder: v.string(),
  id: v.string(),
  turn: v.number(),
  entry: v.string(),
  leaseMs: v.pipe(v.number(), v.minValue(1), v.maxValue(MAX_LEASE_MS)),
  /** Why the holder let go: `died`, or else a handover. */
  released: v.optional(v.string()),
});
export type LeaseRecord = v.InferOutput<typeof LeaseRecord>;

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
});
export type MemberRecord = v.InferOutput<typeof MemberRecord>;

/** Every member watches this one node for requests from operators. */
export const CommandsRecord = v.looseObject({
  /** The job whose record was edited last. */
  job: v.optional(v.string()),
  /** The token of the term that is asked to end. */
  handover: v.optional(v.number()),
});
export type CommandsRecord = v.InferOutput<typeof CommandsRecord>;

export function toMember({ id, host, pid, metadata }: Member): Member {
  return { id, host, pid, metadata };
}
