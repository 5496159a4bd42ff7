import { Injectable } from '@nestjs/common';
import { type HealthIndicatorResult, HealthIndicatorService } from '@nestjs/terminus';
import * as v from 'valibot';
import type { HandlerReport } from '../status/handler-report';
import { readVerdicts } from '../status/job-selection';
import { LocalGroup } from '../status/status.module';
import { PROBLEMS, sentencesOn, type Trouble, troublesOf } from '../status/troubles';
import { DEFAULT_TOLERANCE, type Verdict } from '../status/verdict';
import { messageOf } from '../support/errors';
import { MAX_LISTED } from '../support/text';
import { integer, milliseconds, parseOptions } from '../support/validation';
import { nodeName } from '../zookeeper/node-name';

export interface GroupCheckOptions {
  /** How long the group may have no master. Default: twice `leaseMs`, plus `electionDelayMs`. */
  graceMs?: number | string;
}

export interface JobsCheckOptions {
  /**
   * The names of the jobs, handlers and tasks to check. Default: all stored schedules, every
   * `whileLeader` task, and the jobs and tasks that this replica could run.
   */
  jobs?: readonly string[];
  /** How long a tick may wait for its start. Default: 60000. */
  overdueMs?: number | string;
  /** How many failures in a row make a job failing. Default: 1. */
  failures?: number | string;
}

/**
 * How long a check waits for a count of the stored schedules. The first count of a large group can
 * take seconds.
 */
const PATIENCE_MS = 4000;
const ANY_TIME = milliseconds(0, Number.MAX_SAFE_INTEGER);
const NOT_NAMES = 'not a list of job names.';
const JOBS_FIELDS = {
  jobs: v.optional(v.array(v.string(NOT_NAMES), NOT_NAMES)),
  overdueMs: ANY_TIME,
  failures: integer(1, Number.MAX_SAFE_INTEGER),
};

/**
 * Checks for Terminus. The role plays no part: a standby is as healthy as a master.
 *
 * @example
 * this.health.check([() => this.zk.checkGroup('group'), () => this.zk.checkJobs('jobs')]);
 */
@Injectable()
export class ZkLeaderHealthIndicator {
  private masterlessSinceMs: number | undefined;

  /** @internal */
  constructor(
    private readonly group: LocalGroup,
    private readonly indicators: HealthIndicatorService,
  ) {
    const { leadership, link, clock } = group.replica;
    const follow = (): void => {
      if (leadership.leader) this.masterlessSinceMs = undefined;
      else this.masterlessSinceMs ??= clock.monoMs();
    };
    leadership.on('change', follow);
    link.on('change', follow);
    follow();
  }

  /**
   * Down if this replica has no session, or if the group has had no master for longer than a
   * failover takes. No I/O.
   */
  checkGroup<const Key extends string>(
    key: Key,
    options: GroupCheckOptions = {},
  ): HealthIndicatorResult<Key> {
    const { replica, settings } = this.group;
    const { leadership, link, clock } = replica;
    const { graceMs = 2 * settings.leaseMs + settings.electionDelayMs } = parseOptions(
      'checkGroup',
      { graceMs: ANY_TIME },
      options,
    );
    const { connection } = link;
    const role = leadership.isLeader ? 'master' : 'standby';
    const details = { role, connection, master: leadership.leader?.id };
    const masterlessMs = clock.monoMs() - (this.masterlessSinceMs ?? Infinity);

    const check = this.indicators.check(key);
    if (connection === 'connecting' || connection === 'lost') {
      return check.down({ ...details, message: 'There is no connection to ZooKeeper.' });
    }
    if (masterlessMs >= graceMs) {
      const message = `The group has had no master for ${Math.round(masterlessMs)} ms.`;
      return check.down({ ...details, message });
    }
    return check.up(details);
  }

  /** Down when a job, a handler's schedule or a task is in trouble, wherever it runs. */
  async checkJobs<const Key extends string>(
    key: Key,
    options: JobsCheckOptions = {},
  ): Promise<HealthIndicatorResult<Key>> {
    const {
      jobs: names,
      overdueMs = DEFAULT_TOLERANCE.overdueMs,
      failures = DEFAULT_TOLERANCE.failures,
    } = parseOptions('checkJobs', JOBS_FIELDS, options);
    const check = this.indicators.check(key);
    const unread = (reason: string): HealthIndicatorResult<Key> =>
      check.down({ message: `The jobs cannot be read: ${reason}.` });
    const { access, feed, replica } = this.group;
    const { status, stale } = await feed.read(PATIENCE_MS);
    if (!status?.countedAt || stale !== undefined) {
      return unread(stale ?? 'they are still being counted');
    }
    const known = new Set([...status.jobs, ...status.tasks].map(({ name }) => name));
    const others = names?.filter((name) => !known.has(name)) ?? [];
    const stored = await readVerdicts(access, others, feed.reader).catch(messageOf);
    if (typeof stored === 'string') return unread(stored);

    const isOwn = (name: string): boolean =>
      replica.jobs.canRun({ name }) || replica.tasks.loops.has(name);
    const isChecked = (name: string, byDefault: boolean): boolean =>
      names?.includes(name) ?? (byDefault || isOwn(name));
    const jobs = [
      ...status.jobs.filter((job) => isChecked(job.name, job.handler !== undefined)),
      ...stored.map((job) => withQueueOf(job, status.handlers)),
    ];
    const handlers = status.handlers.filter(({ name }) => isChecked(name, true));
    const tasks = status.tasks.filter(({ name, kind }) => isChecked(name, kind === 'whileLeader'));
    // This replica's own claims are checked too. ZooKeeper is never told of a stuck holder of a
    // lock, and is not told of any stuck work while this replica is cut off.
    const stuckHere = replica.claims.all.flatMap(({ work }): Trouble[] =>
      work?.isStuck && isChecked(work.label, true)
        ? [{ problem: 'stuck', kind: work.kind, name: work.label }]
        : [],
    );
    const found = new Set([...jobs, ...handlers, ...tasks].map(({ name }) => name));
    const unknown = (names ?? [])
      .filter((name) => !found.has(name) && !isOwn(name))
      .map((name): Trouble => ({ problem: 'unknown', kind: 'job', name }));
    const unreadable = status.unreadable.filter(
      (path) => names?.some((name) => path.endsWith(`/${nodeName(name)}`)) ?? true,
    );

    const details = countsOf(jobs, handlers);
    const troubles = [
      ...stuckHere,
      ...troublesOf({ jobs, handlers, tasks, unreadable }, { overdueMs, failures }),
      ...unknown,
    ];
    return troubles.length === 0
      ? check.up(details)
      : check.down({ ...details, ...report(troubles) });
  }
}

/** A schedule that waits for a slot stands still for as long as its handler's queue does. */
function withQueueOf(job: Verdict, handlers: HandlerReport[]): Verdict {
  const standstillMs = handlers.find(({ name }) => name === job.handler)?.standstill.ms ?? 0;
  const queuedMs = Math.min(job.nowMs - job.queuedSinceMs, standstillMs);
  return { ...job, overdueMs: Math.max(job.overdueMs, queuedMs) };
}

function countsOf(
  jobs: Verdict[],
  handlers: HandlerReport[],
): Record<'checked' | 'paused', number> {
  const counted = new Set(handlers.map(({ name }): string | undefined => name));
  const single = jobs.filter(({ handler }) => !counted.has(handler));
  let total = single.length;
  let paused = single.filter((job) => job.isPaused).length;
  for (const { schedules, states } of handlers) {
    total += schedules;
    paused += states.paused ?? 0;
  }
  return { checked: total - paused, paused };
}

/**
 * The report has names and no errors: a health route is often open, and an error's text may hold
 * anything.
 */
function report(troubles: Trouble[]): Record<string, unknown> {
  const lists = PROBLEMS.flatMap((problem) => {
    const having = troubles.filter((trouble) => trouble.problem === problem);
    const names = having.flatMap((trouble) =>
      trouble.kind === 'handler' ? trouble.examples : trouble.name,
    );
    return having.length > 0 ? [[problem, [...new Set(names)].slice(0, MAX_LISTED)] as const] : [];
  });
  const handlers = new Set(troubles.flatMap(({ kind, name }) => (kind === 'handler' ? name : [])));
  return {
    ...Object.fromEntries(lists),
    ...(handlers.size > 0 && { handlers: [...handlers].slice(0, MAX_LISTED) }),
    message: sentencesOn(troubles)
      .slice(0, MAX_LISTED)
      .map(({ text }) => text)
      .join(' '),
  };
}
