import * as v from 'valibot';
import { DAY_MS } from '../support/clock';

const MAX_LEASE_MS = DAY_MS;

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
