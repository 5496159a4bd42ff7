/**
 * Runs ticks again that went wrong. A job's ticks are chosen inside the edit that asks for them, so
 * no tick is asked for twice.
 */
import { randomUUID } from 'node:crypto';
import * as v from 'valibot';
import { retryBriefly } from '../group/access';
import { hasTrigger, type JobRecord } from '../jobs/state/record';
import { step } from '../jobs/state/step';
import { typed } from '../support/validation';
import type { Steering } from './job-admin';

/** Gives the ticks of a job to run again, oldest first. */
export type TickChoice = (record: JobRecord, writtenAtMs: number) => number[];

export const CAUSE = typed(
  v.optional(
    v.custom<string>(
      (id) => typeof id === 'string' && /^[\da-f]{7}$/.test(id),
      'not the id of a cause, which has seven digits and letters, as the status shows it.',
    ),
  ),
  (text) => text.toLowerCase(),
);

/**
 * Asks for all the chosen ticks in one write, so either all are retried or none is. Gives the
 * number of those ticks.
 */
export async function retryJob(
  { access, admin }: Steering,
  name: string,
  choose: TickChoice,
): Promise<number> {
  const call = randomUUID().slice(-10);
  let count = 0;
  const change = (record: JobRecord, serverMs: number, writtenAtMs: number): JobRecord => {
    // The write has landed, and its reply was lost.
    if (count > 0 && hasTrigger(record, `${call}-${count - 1}`)) return record;
    const ticks = choose(record, writtenAtMs);
    count = ticks.length;
    return ticks.reduce(
      (next, tick, index) => step(next, { type: 'ask', id: `${call}-${index}`, tick }, serverMs),
      record,
    );
  };
  await retryBriefly(access, async (signal) => {
    const found = await admin.require(name);
    await admin.edit(name, found, signal, change, 'call');
  });
  return count;
}
