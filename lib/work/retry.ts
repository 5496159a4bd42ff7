/** Runs ticks again that went wrong. Each job's are chosen inside the edit that asks for them, so none is asked for twice. */
import { randomUUID } from 'node:crypto';
import * as v from 'valibot';
import { retryBriefly } from '../group/access';
import { hasTrigger, type JobRecord } from '../jobs/state/record';
import { ticksToRetry } from '../jobs/state/reruns';
import { step } from '../jobs/state/step';
import { InvalidRequestError, LimitError, UnknownJobError } from '../support/call-errors';
import { typed } from '../support/validation';
import type { Steering } from './pause';

const EDITED_AT_ONCE = 500;

/** Gives the ticks of a job to run again, oldest first. */
export type TickChoice = (record: JobRecord) => number[];

export const CAUSE = typed(
  v.optional(
    v.custom<string>(
      (id) => typeof id === 'string' && /^[\da-f]{7}$/.test(id),
      'not the id of a cause, which has seven digits and letters, as the status shows it.',
    ),
  ),
  (text) => text.toLowerCase(),
);

export function choiceOf({ since, cause }: { since?: Date; cause?: string }): TickChoice {
  const filter = { sinceMs: since?.getTime(), cause };
  return (record) => ticksToRetry(record, filter);
}

export interface Retried {
  /** How many ticks now wait to run again. */
  readonly count: number;
  /** The jobs of which none does, although one should. */
  readonly refused: { readonly job: string; readonly reason: string }[];
}

/** All of the job's ticks, or none. Gives how many they are. */
export async function retryJob(
  { access, admin }: Steering,
  name: string,
  choose: TickChoice,
): Promise<number> {
  const call = randomUUID().slice(-10);
  let count = 0;
  const change = (record: JobRecord, serverMs: number): JobRecord => {
    // The write has landed, and its reply was lost.
    if (count > 0 && hasTrigger(record, `${call}-${count - 1}`)) return record;
    const ticks = choose(record);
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

/** One job that is refused does not hold up the others. */
export async function retryJobs(
  steering: Steering,
  names: readonly string[],
  choose: TickChoice,
  onProgress?: (done: number) => void,
): Promise<Retried> {
  let count = 0;
  const refused: Retried['refused'] = [];
  const retry = (job: string): Promise<number> =>
    retryJob(steering, job, choose).catch((error: unknown) => {
      if (error instanceof InvalidRequestError || error instanceof LimitError) {
        refused.push({ job, reason: error.message });
      } else if (!(error instanceof UnknownJobError)) throw error;
      return 0;
    });
  for (let from = 0; from < names.length; from += EDITED_AT_ONCE) {
    const slice = names.slice(from, from + EDITED_AT_ONCE);
    for (const ticks of await Promise.all(slice.map(retry))) count += ticks;
    onProgress?.(from + slice.length);
  }
  return { count, refused };
}
