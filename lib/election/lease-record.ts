import * as v from 'valibot';
import { DAY_MS } from '../support/clock';

const MAX_LEASE_MS = DAY_MS;

export const LeaseRecord = v.looseObject({
  /**
   * The czxid of the node that this record was written for. Versions start again in a recreated
   * node, so a late write can land in the wrong node.
   */
  czxid: v.number(),
  /**
   * A random id for the app that holds the lease. Unlike a session, this id outlives an expiry.
   * Unlike the member's `id`, it is unique.
   */
  holder: v.string(),
  id: v.string(),
  turn: v.number(),
  entry: v.string(),
  leaseMs: v.pipe(v.number(), v.minValue(1), v.maxValue(MAX_LEASE_MS)),
  /** Why the holder let go: `died`, or else a handover. */
  released: v.optional(v.string()),
});
export type LeaseRecord = v.InferOutput<typeof LeaseRecord>;
