import * as v from 'valibot';
import { announcedName } from '../group/names';
import { keyOf } from '../group/placement';
import { type Backoff, DEFAULT_BACKOFF } from '../support/backoff';
import { InvalidRequestError } from '../support/call-errors';
import { DAY_MS, MAX_TIMER_MS } from '../support/clock';
import {
  choice,
  flag,
  integer,
  milliseconds,
  NAME,
  parseOptions,
  text,
  typed,
} from '../support/validation';
import type { Declaration, Handler, Job } from './job';
import type { JobHandler, JobOptions, RateLimitOptions } from './job.types';
import { MAX_JOBS, MAX_SHARDS, MAX_WAIT_MS } from './limits';
import { assertTicks, scheduleOf } from './time/parse-schedule';

const RUN_FIELDS = {
  name: NAME,
  missed: choice('latest', 'all', 'skip'),
  missedWithinMs: milliseconds(0, MAX_WAIT_MS),
  retries: integer(0, 1000),
  backoff: v.unknown(),
  timeoutMs: milliseconds(1, MAX_TIMER_MS),
  placement: choice('master', 'spread'),
  shards: integer(1, MAX_SHARDS),
};

const HANDLER_FIELDS = { ...RUN_FIELDS, concurrency: integer(1, MAX_JOBS), rateLimit: v.unknown() };

const JOB_FIELDS = {
  ...RUN_FIELDS,
  timeZone: typed(text(100)),
  utcOffset: integer(-1440, 1440),
  disabled: flag,
  initialDelay: milliseconds(0, MAX_TIMER_MS),
  unrefTimeout: flag,
  // These two are accepted only because `@Cron` accepts them. Runs never overlap, and `missed` says
  // what becomes of late ticks.
  waitForCompletion: flag,
  threshold: v.unknown(),
};

/** Checks a job's options. `subject` names the job in errors. */
export function defineJob(
  subject: string,
  cronTime: unknown,
  options: { name?: string },
  handler: JobHandler,
): Job {
  const given = parseOptions(subject, JOB_FIELDS, options);
  if (given.name === undefined) {
    throw new InvalidRequestError('name', `${subject}: "name" is missing.`);
  }
  if (typeof handler !== 'function') {
    throw new InvalidRequestError('handler', `${subject}: the handler is not a function.`);
  }
  const job: Job = {
    ...declarationOf(subject, { ...given, name: given.name }, given.name, handler),
    ...scheduleOf(subject, cronTime, given),
    enabled: !given.disabled,
    initialDelay: given.initialDelay,
    unrefTimeout: given.unrefTimeout,
  };
  assertTicks(subject, job);
  return job;
}

export function defineHandler(
  subject: string,
  options: { name?: string },
  handler: JobHandler,
): Handler {
  const { name, ...given } = parseOptions(subject, HANDLER_FIELDS, options);
  if (name === undefined) throw new Error(`${subject}: the handler's name is missing.`);
  return {
    ...declarationOf(subject, { ...given, name }, announcedName(name), handler),
    concurrency: given.concurrency ?? 10,
    rateLimit: rateLimitOf(subject, given.rateLimit),
  };
}

/** What jobs and handlers have in common, with its defaults. */
function declarationOf(
  subject: string,
  given: Omit<JobOptions, 'backoff'> & { name: string; backoff: unknown },
  announcedAs: string,
  handler: JobHandler,
): Declaration {
  const {
    name,
    missed = 'latest',
    missedWithinMs,
    retries = 0,
    timeoutMs,
    placement = 'master',
    shards,
  } = given;
  return {
    name,
    announcedAs,
    key: keyOf(announcedAs, placement),
    missed,
    missedWithinMs,
    retries,
    backoff: backoffOf(subject, given.backoff),
    timeoutMs,
    placement,
    shards,
    handler,
  };
}

function rateLimitOf(subject: string, options: unknown): RateLimitOptions | undefined {
  if (options === undefined || options === null) return undefined;
  const fields = { max: integer(1, 1e9), perMs: milliseconds(1, DAY_MS) };
  const { max, perMs } = parseOptions(`${subject}, "rateLimit"`, fields, options);
  if (max !== undefined && perMs !== undefined) return { max, perMs };
  throw new InvalidRequestError(
    'rateLimit',
    `${subject}: "rateLimit" needs both "max" and "perMs".`,
  );
}

function backoffOf(subject: string, options: unknown): Backoff {
  if (options === undefined || options === null) return DEFAULT_BACKOFF;
  const wait = milliseconds(1, MAX_WAIT_MS);
  const given = parseOptions(`${subject}, "backoff"`, { firstMs: wait, maxMs: wait }, options);
  const firstMs = given.firstMs ?? Math.min(DEFAULT_BACKOFF.firstMs, given.maxMs ?? Infinity);
  const maxMs = given.maxMs ?? Math.max(DEFAULT_BACKOFF.maxMs, firstMs);
  if (firstMs <= maxMs) return { firstMs, maxMs };
  throw new InvalidRequestError('backoff', `${subject}: in "backoff", "firstMs" is above "maxMs".`);
}
