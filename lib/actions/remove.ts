/**
 * The actions that delete: `unschedule` for stored schedules, and `prune` for the jobs and tasks
 * that the code no longer has.
 */
import { retryBriefly } from '../group/access';
import type { JobRecord } from '../jobs/state/record';
import { counted, quoted } from '../support/text';
import { findLeftovers, pruneName } from '../work/prune';
import { removeStored, unscheduleJob } from '../work/removal';
import {
  type Action,
  type ActionContext,
  definitionIdOf,
  demandSameJob,
  type JobRequest,
} from './action';
import { editEach, search } from './search';

const ERASES = 'The data and the history go too. A run under way finishes.';

export const unschedule: Action<JobRequest, { readonly removed: boolean }> = {
  async propose({ access, admin }, { job }) {
    const { stored } = await retryBriefly(access, () => admin.lookUp(job));
    // With no such schedule there is nothing to ask, and `perform` gives the reason. The empty
    // definition matches no record, so a schedule that is stored meanwhile is not removed.
    if (!stored) return { request: { job, definition: '' } };
    return {
      request: { job, definition: definitionIdOf(stored.record) },
      question: {
        verb: 'Unschedule',
        text: [`Remove the schedule ${quoted(job)}?`],
        effect: ERASES,
      },
    };
  },

  async perform(context, request) {
    const removed = await unscheduleJob(context, request.job, (record) => {
      demandSameJob(request, record);
      return true;
    });
    return {
      removed,
      text: `Job ${quoted(request.job)} ${removed ? 'is removed' : 'was gone already'}.`,
    };
  },
};

export interface UnscheduleManyRequest {
  readonly handler?: string;
  readonly prefix?: string;
  /** The schedules that the question has counted, each with what `definitionIdOf` gave. */
  readonly seen?: ReadonlyMap<string, string>;
}

/** A schedule that is stored while the removal is under way may be left in place. */
export const unscheduleMany: Action<UnscheduleManyRequest, { readonly count: number }> = {
  async propose(context, request) {
    const { handler, prefix } = request;
    const seen = await findSchedules(context, request);
    if (seen.size === 0) return { outcome: { count: 0, text: 'No schedule matches.' } };
    const scope = [
      handler !== undefined && ` of the handler ${quoted(handler)}`,
      prefix !== undefined && ` whose names begin with ${quoted(prefix)}`,
    ];
    const text = [`Remove ${counted(seen.size, 'schedule')}${scope.filter(Boolean).join('')}?`];
    return {
      request: { ...request, seen },
      question: { verb: 'Unschedule', text, effect: ERASES },
    };
  },

  async perform(context, { handler, prefix, seen }) {
    const names = [...(seen ?? (await findSchedules(context, { handler, prefix }))).keys()];
    const isMeant = (record: JobRecord): boolean =>
      seen
        ? seen.get(record.name) === definitionIdOf(record)
        : handler === undefined || record.definition.handler === handler;
    const count = await editEach(context, names, async (name) =>
      Number(await removeStored(context, name, isMeant)),
    );
    const rest =
      count < names.length
        ? ` ${names.length - count} more had been replaced or removed meanwhile.`
        : '';
    return { count, text: `${counted(count, 'schedule')} removed.${rest}` };
  },
};

/** Maps the name of each schedule that matches to its `definitionIdOf`. */
async function findSchedules(
  context: ActionContext,
  { handler, prefix }: UnscheduleManyRequest,
): Promise<Map<string, string>> {
  const found = new Map<string, string>();
  await search(context, { handler, prefix, isStoredOnly: true }, () => {
    found.clear();
    return { visit: ({ name, record }) => void found.set(name, definitionIdOf(record)) };
  });
  return found;
}

export const prune: Action<{ readonly job: string }> = {
  async propose({ access }, request) {
    await retryBriefly(access, () => findLeftovers(access, request.job));
    const text = [`Delete the record of ${quoted(request.job)}?`];
    const effect =
      'Its history, its pause and the work that waits go with it. If the code declares it again, it starts afresh.';
    return { request, question: { verb: 'Prune', text, effect } };
  },

  async perform({ access }, { job }) {
    await pruneName(access, job);
    return { text: `The record of ${quoted(job)} is deleted.` };
  },
};
