import { waitingAttemptsOf } from '../jobs/state/next';
import { attemptsOf, type JobRecord } from '../jobs/state/record';
import { quoted } from '../support/text';
import { cancelJob, type Cancelled } from '../work/cancel';
import {
  type Action,
  changedSince,
  definitionIdOf,
  demandSameJob,
  type JobRequest,
} from './action';

export const RISK_OF_FORCE =
  'lets the next run start although this one may still be working, so the two can overlap';

export interface CancelRequest extends JobRequest {
  /** With `'if stuck'`, `propose` asks for force only if the run is stuck. */
  readonly force?: boolean | 'if stuck';
  /** The id of the run that the question has named, or null if there was none. */
  readonly run?: string | null;
  /**
   * The time of the newest trigger that existed when the question was asked. `perform` refuses if
   * the job has been triggered since.
   */
  readonly triggeredAt?: number;
}

const EFFECTS: Record<Cancelled, string> = {
  dropped: 'had no run under way. The ticks, retries and triggers that waited are dropped.',
  aborted:
    'has been told to stop. Its run goes on until the handler heeds its signal. What waited is dropped.',
  forced: 'is cancelled by force. Its handler may still be working.',
  nothing: 'has no run to cancel.',
  stuck: `is still stuck: its run does not heed the abort. Restart the replica that runs it, or cancel it by force. That ${RISK_OF_FORCE}.`,
};

type Result = { readonly result: 'cancelled' | 'stuck' | 'nothing' };

export const cancel: Action<CancelRequest, Result> = {
  async propose({ access, admin }, { job, force: wanted }) {
    const record = await admin.read(job);
    const { run } = record;
    if (!run && waitingAttemptsOf(record, access.clock.wallMs()).length === 0) {
      return { outcome: outcomeOf(job, 'nothing') };
    }
    const force = wanted === 'if stuck' ? run?.isStuck === true : wanted;
    const request = {
      job,
      force,
      run: run?.id ?? null,
      triggeredAt: lastTriggerOf(record),
      definition: definitionIdOf(record),
    };
    const dropped = 'The retries, ticks and triggers that wait are dropped.';
    if (!run) {
      const text = [`Cancel the work that waits for ${quoted(job)}?`];
      return { request, question: { verb: 'Cancel it', text, effect: dropped } };
    }
    const subject = `the ${run.isStuck ? 'stuck ' : ''}run of ${quoted(job)}`;
    const text = [
      `Cancel ${subject} that started at `,
      run.startedAt,
      ` on ${quoted(run.replica)}?`,
    ];
    const question = force
      ? {
          verb: 'Cancel by force',
          effect: `Force ${RISK_OF_FORCE}. Restarting its replica is safer. ${dropped}`,
        }
      : { verb: 'Cancel the run', effect: `The run is aborted. ${dropped}` };
    return { request, question: { ...question, text } };
  },

  async perform(context, request) {
    const { job, force, run, triggeredAt = Infinity } = request;
    const check = (record: JobRecord): void => {
      if (record.run && record.run.id !== run) {
        throw changedSince(`Another run of ${quoted(job)} has started`);
      }
      if (!record.run && run !== null) throw changedSince(`That run of ${quoted(job)} has ended`);
      if (lastTriggerOf(record) > triggeredAt) {
        throw changedSince(`Job ${quoted(job)} has been triggered`);
      }
      // If the question named a run, that run may be cancelled even if its schedule has been
      // replaced since.
      if (run === null) demandSameJob(request, record);
    };
    const result = await cancelJob(
      context,
      job,
      force === true,
      run === undefined ? undefined : check,
    );
    return outcomeOf(job, result);
  },
};

function lastTriggerOf(record: JobRecord): number {
  return Math.max(0, ...attemptsOf(record).map(({ trigger, dueAt }) => (trigger ? dueAt : 0)));
}

function outcomeOf(job: string, cancelled: Cancelled): Result & { text: string } {
  const result = cancelled === 'stuck' || cancelled === 'nothing' ? cancelled : 'cancelled';
  return { result, text: `Job ${quoted(job)} ${EFFECTS[cancelled]}` };
}
