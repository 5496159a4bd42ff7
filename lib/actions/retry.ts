/** Runs ticks again that went wrong: of one job, or of many. */
import { retryBriefly } from '../group/access';
import { serverTimeMs } from '../group/server-time';
import { failedTicksOf, ticksToRetry, wasRecordedBy } from '../jobs/state/reruns';
import type { Verdict } from '../status/verdict';
import { InvalidRequestError, LimitError, UnknownJobError } from '../support/call-errors';
import { counted, quoted } from '../support/text';
import { retryJob, type TickChoice } from '../work/retry';
import type { Action, ActionContext, Outcome, Proposal } from './action';
import { editEach, search } from './search';

interface RetryRequest {
  /** Ticks from this time on are retried. If it is undefined, only the newest tick is. */
  readonly sinceMs?: number;
  readonly cause?: string;
  /** When the question was asked, on the server's clock, and how many ticks it has named. */
  readonly asked?: { readonly atMs: number; readonly ticks: number };
}

export interface RetryOneRequest extends RetryRequest {
  readonly job: string;
}

export interface RetryManyRequest extends RetryRequest {
  readonly handler?: string;
  readonly prefix?: string;
  /**
   * The plan that `propose` has made. A caller in the same process can hand it back, which saves
   * `perform` a pass over the group.
   */
  readonly plan?: Plan;
}

export interface Retried {
  /** How many ticks now wait to run again. */
  readonly count: number;
  /** The jobs that had ticks to run again, but whose retry was refused. */
  readonly refused: { readonly job: string; readonly reason: string }[];
  /** How many older ticks have failed too, and are not retried. */
  readonly older: number;
}

/** Collects the jobs and ticks that a retry will run again, and counts those that it leaves out. */
class Plan {
  readonly jobs: string[] = [];
  ticks = 0;
  older = 0;
  /** The jobs that are left out because they are paused by name. */
  paused = 0;

  constructor(private readonly request: RetryRequest) {}

  /** Gives the job's ticks that are to run again. */
  visit(job: Pick<Verdict, 'record' | 'writtenAtMs' | 'isPaused'>): number[] {
    const { record, writtenAtMs, isPaused } = job;
    const { asked, cause } = this.request;
    const meant = ticksToRetry(record, this.request);
    const ticks = meant.filter(
      (tick) => !asked || wasRecordedBy(record, writtenAtMs, tick, asked.atMs),
    );
    if (isPaused) {
      this.paused += Number(ticks.length > 0);
      return [];
    }
    if (ticks.length > 0) this.jobs.push(record.name);
    this.ticks += ticks.length;
    this.older += failedTicksOf(record, cause).filter((tick) => !meant.includes(tick)).length;
    return ticks;
  }
}

/** A job that is named is retried even if it is paused. */
export const retry: Action<RetryOneRequest, Retried> = {
  async propose(context, wanted) {
    const record = await context.admin.read(wanted.job);
    const plan = new Plan(wanted);
    plan.visit({ record, writtenAtMs: 0, isPaused: false });
    const request = { ...wanted, asked: { atMs: await nowOf(context), ticks: plan.ticks } };
    return proposalOf(request, plan, quoted(wanted.job), plan.ticks > 1);
  },

  async perform(context, request) {
    let plan = new Plan(request);
    const count = await retryJob(context, request.job, (record, writtenAtMs) => {
      plan = new Plan(request);
      return plan.visit({ record, writtenAtMs, isPaused: false });
    });
    return outcomeOf(request, plan, count);
  },
};

/** One job that is refused does not hold up the others. */
export const retryMany: Action<RetryManyRequest, Retried> = {
  async propose(context, wanted) {
    const atMs = await nowOf(context);
    const plan = await search(
      context,
      wanted,
      () => new Plan({ ...wanted, asked: { atMs, ticks: 0 } }),
    );
    const request = { ...wanted, asked: { atMs, ticks: plan.ticks }, plan };
    const noun = wanted.handler === undefined ? 'job' : 'schedule';
    const owner = wanted.handler === undefined ? '' : ` of ${quoted(wanted.handler)}`;
    return proposalOf(request, plan, counted(plan.jobs.length, noun) + owner, true);
  },

  async perform(context, request) {
    const plan = request.plan ?? (await search(context, request, () => new Plan(request)));
    const choose: TickChoice = (record, writtenAtMs) =>
      new Plan(request).visit({ record, writtenAtMs, isPaused: record.pausedAt !== undefined });
    const refused: Retried['refused'] = [];
    const count = await editEach(context, plan.jobs, (job) =>
      retryJob(context, job, choose).catch((error: unknown) => {
        if (error instanceof InvalidRequestError || error instanceof LimitError) {
          refused.push({ job, reason: error.message });
        } else if (!(error instanceof UnknownJobError)) throw error;
        return 0;
      }),
    );
    return outcomeOf(request, plan, count, refused);
  },
};

function nowOf({ access }: ActionContext): Promise<number> {
  return retryBriefly(access, () => serverTimeMs(access.client, access.layout));
}

function proposalOf<Request extends RetryRequest>(
  request: Request,
  plan: Plan,
  subject: string,
  mustAsk: boolean,
): Proposal<Request, Retried> {
  if (plan.ticks === 0) return { outcome: outcomeOf(request, plan, 0) };
  if (!mustAsk) return { request };
  const text = [`Run ${counted(plan.ticks, 'tick')} of ${subject} again?`];
  const effect = [
    "Each carries on where it stopped, within its handler's concurrency, even while the handler is paused.",
    ...leftOutOf(plan),
  ];
  return { request, question: { verb: 'Retry', text, effect: effect.join(' ') } };
}

function outcomeOf(
  { asked }: RetryRequest,
  plan: Plan,
  count: number,
  refused: Retried['refused'] = [],
): Outcome & Retried {
  const left = leftOutOf(plan);
  if (refused[0]) {
    const jobs =
      refused.length === 1
        ? 'One job was left out.'
        : `${refused.length} jobs were left out, such as this one.`;
    left.push(jobs, refused[0].reason);
  } else if (asked && count < asked.ticks) {
    left.unshift(
      `That is ${asked.ticks - count} fewer than you confirmed, because jobs have run or changed since.`,
    );
  }
  const effect =
    count === 0 ? 'No tick is to run again.' : `${counted(count, 'tick')} will run again.`;
  const text = [effect, ...left].join(' ');
  return { count, refused, older: plan.older, text, isPartial: left.length > 0 };
}

function leftOutOf({ paused, older }: Plan): string[] {
  return [
    paused > 0 && `That leaves out ${counted(paused, 'job')} paused by name.`,
    older > 0 &&
      `That leaves ${counted(older, 'older failed tick')}. To run those too, retry with "since", or with --since on the command line.`,
  ].filter((sentence) => sentence !== false);
}
