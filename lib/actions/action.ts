/**
 * What an operator can ask of a group. `JobsService` only calls `perform`. The command line and the
 * page first call `propose`, and put its question to the operator.
 *
 * Invariant: a request that `propose` has given does what its question said, or else says why not.
 * So the request names what `propose` saw: the run, the schedule, the pause or the moment.
 */
import { hash } from 'node:crypto';
import type { JobRecord } from '../jobs/state/record';
import { InvalidRequestError } from '../support/call-errors';
import { quoted } from '../support/text';
import type { Steering } from '../work/job-admin';

export interface ActionContext extends Steering {
  /** How many schedules the handler has, if that is known. */
  schedulesOf?(handler: string): Promise<number | undefined>;
  onProgress?(done: number, total: number): void;
}

export interface Question {
  /** The label of the button that confirms. */
  readonly verb: string;
  /**
   * The parts of the question. A number among them is a time, which is shown in the zone of whoever
   * is asked.
   */
  readonly text: (string | number)[];
  readonly effect: string;
}

export interface Outcome {
  /** What the action has done, in words. */
  readonly text: string;
  /**
   * Set if the action has done less than its caller may expect. `JobsService` then logs the text.
   */
  readonly isPartial?: boolean;
}

/**
 * The request to perform, with any question to ask first. If there is nothing to do, the proposal
 * has the outcome instead.
 */
export type Proposal<Request, Result> =
  | { readonly request: Request; readonly question?: Question }
  | { readonly outcome: Outcome & Result };

export interface Action<Request, Result = object> {
  /** Changes nothing. */
  propose(context: ActionContext, request: Request): Promise<Proposal<Request, Result>>;
  perform(context: ActionContext, request: Request): Promise<Outcome & Result>;
}

export interface JobRequest {
  readonly job: string;
  /** What `definitionIdOf` gave when the question was asked. */
  readonly definition?: string;
}

/** A short digest that changes when the job's times, handler or data change. */
export function definitionIdOf({ definition }: JobRecord): string {
  const { times, handler, data, dataNode } = definition;
  const { time, zone, startAt, endAt } = times;
  const parts = [time, zone, startAt, endAt, handler, data, dataNode];
  return hash('sha256', JSON.stringify(parts), 'base64url').slice(0, 12);
}

/** Throws if the job has been replaced since the question was asked. */
export function demandSameJob({ job, definition }: JobRequest, record: JobRecord): void {
  if (definition !== undefined && definition !== definitionIdOf(record)) {
    throw changedSince(`Job ${quoted(job)} has been replaced`);
  }
}

export function changedSince(what: string): Error {
  return new InvalidRequestError('name', `${what} since you were asked. Nothing was changed.`);
}
