import { ticksOfRow, undoneAmong } from '../jobs/state/reruns';
import type { TriggerRequest } from '../jobs/state/triggers';
import { counted, quoted } from '../support/text';
import { retryJob } from '../work/retry';
import { triggerJob } from '../work/trigger';
import { type Action, definitionIdOf, demandSameJob, type JobRequest } from './action';

/** The page sends the ticks of a rerun in a URL, whose length is limited. */
export const MAX_TICKS = 100;
const RUNS_ONCE = 'It runs once on its owner, after any run under way, even while it is paused.';
const NOTHING_TO_RERUN = 'That waits or runs already, or has succeeded.';

export const trigger: Action<JobRequest & TriggerRequest, { readonly id: string }> = {
  async propose({ admin }, request) {
    const record = await admin.read(request.job);
    return {
      request: { ...request, definition: definitionIdOf(record) },
      question: { verb: 'Run now', text: [`Run ${quoted(request.job)} now?`], effect: RUNS_ONCE },
    };
  },

  async perform(context, request) {
    const { job, tick, data, fresh } = request;
    const id = await triggerJob(context, job, { tick, data, fresh }, (record) =>
      demandSameJob(request, record),
    );
    return { id, text: `Job ${quoted(job)} is triggered.` };
  },
};

export interface RerunRequest extends JobRequest {
  /**
   * An entry of the job's history. `propose` puts the entry's ticks that can be run again into
   * `ticks`.
   */
  readonly entry?: { readonly tick: number; readonly lastTick?: number; readonly ticks?: number };
  readonly ticks?: readonly number[];
}

/** Runs certain ticks again, whatever has kept them from succeeding. */
export const rerun: Action<RerunRequest> = {
  async propose({ admin }, { job, entry }) {
    const record = await admin.read(job);
    const ticks = undoneAmong(record, entry ? ticksOfRow(record, entry) : []).slice(0, MAX_TICKS);
    if (ticks.length === 0) return { outcome: { text: NOTHING_TO_RERUN } };
    const text =
      ticks.length === 1
        ? [`Run ${quoted(job)} for the tick of `, ticks[0]!, '?']
        : [`Which ticks of ${quoted(job)} should run?`];
    const effect = `It carries on from its checkpoint, with its data. ${RUNS_ONCE}`;
    return {
      request: { job, ticks, definition: definitionIdOf(record) },
      question: { verb: 'Run again', text, effect },
    };
  },

  async perform(context, request) {
    const { job, ticks = [] } = request;
    const count = await retryJob(context, job, (record) => {
      demandSameJob(request, record);
      const latestMs = Math.max(record.through, context.access.clock.wallMs());
      return undoneAmong(
        record,
        ticks.filter((tick) => tick <= latestMs),
      );
    });
    if (count === 0) return { text: NOTHING_TO_RERUN };
    const rest = count < ticks.length ? ' The others wait or run already, or have succeeded.' : '';
    return { text: `${counted(count, 'tick')} will run again.${rest}` };
  },
};
