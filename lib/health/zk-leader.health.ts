import { Injectable } from '@nestjs/common';
import { type HealthIndicatorResult, HealthIndicatorService } from '@nestjs/terminus';
import * as v from 'valibot';
import { HISTORY_LENGTH } from '../jobs/record/history';
import { DEFAULT_TOLERANCE, troubleOf } from '../status/job-report';
import { LocalGroup } from '../status/status.module';
import type { TaskReport } from '../status/task-report';
import { MAX_LISTED, quoted } from '../support/text';
import { integer, milliseconds, parseOptions } from '../support/validation';

export interface GroupCheckOptions {
  /** How long the group may have no master. Default: twice `leaseMs`, plus `electionDelayMs`. */
  graceMs?: number | string;
}

export interface JobsCheckOptions {
  /** Jobs and tasks. Default: all that this replica could run. */
  jobs?: readonly string[];
  /** How long a tick may wait for its start. Default: 60000. */
  overdueMs?: number | string;
  /** How many failures in a row make a job failing; 20 at most. Default: 1. */
  failures?: number | string;
}

const ANY_TIME = milliseconds(0, Number.MAX_SAFE_INTEGER);
const NOT_NAMES = 'not a list of job names.';
const JOBS_FIELDS = {
  jobs: v.optional(v.array(v.string(NOT_NAMES), NOT_NAMES)),
  overdueMs: ANY_TIME,
  failures: integer(1, HISTORY_LENGTH),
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

  /** Down without a session, or when the group has had no master for longer than a failover. No I/O. */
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

  /** Down when a job or a task is stuck, overdue, failing or idle, wherever it runs. */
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
    const { status, stale } = await this.group.feed.read();
    if (!status || stale !== undefined) {
      return check.down({ message: `The jobs cannot be read: ${stale}.` });
    }

    const isOwn = (name: string): boolean =>
      this.group.has(name) || this.group.replica.tasks.loops.has(name);
    const isChecked = (name: string): boolean => names?.includes(name) ?? isOwn(name);
    const tasks = status.tasks.filter(({ name }) => isChecked(name));
    const failingTasks = tasks.filter(
      ({ state, partitions }) =>
        state === 'failing' && partitions.some((partition) => partition.failures >= failures),
    );
    const jobs = status.jobs.filter(({ name }) => isChecked(name));
    const inState = (wanted: string): string[] =>
      [...jobs, ...tasks].filter(({ state }) => state === wanted).map(({ name }) => name);
    // ZooKeeper may not know of these, if this replica is cut off.
    const stuckHere = this.group.replica.claims.all.flatMap(({ work }) =>
      work?.isStuck ? work.label : [],
    );
    const active = jobs.filter(({ paused }) => !paused);
    const having = (trouble: string): string[] =>
      active
        .filter((job) => troubleOf(job, { overdueMs, failures }) === trouble)
        .map(({ name }) => name);
    const isKnown = (name: string): boolean =>
      isOwn(name) || [...jobs, ...tasks].some((each) => each.name === name);
    // Names only: a health route is often open, and an error's text may hold anything.
    const troubles = Object.entries({
      stuck: [...new Set([...inState('stuck'), ...stuckHere.filter(isChecked)])],
      overdue: having('overdue'),
      failing: [...having('failing'), ...failingTasks.map(({ name }) => name)],
      idle: inState('idle'),
      unknown: names?.filter((name) => !isKnown(name)) ?? [],
    }).filter(([, found]) => found.length > 0);

    const details = { checked: active.length, paused: jobs.length - active.length };
    if (troubles.length === 0) return check.up(details);
    const message = troubles.map(([trouble, found]) => summary(trouble, found, tasks)).join(' ');
    const lists = troubles.map(([trouble, found]) => [trouble, found.slice(0, MAX_LISTED)]);
    return check.down({ ...details, ...(Object.fromEntries(lists) as object), message });
  }
}

function summary(trouble: string, [first = '', ...others]: string[], tasks: TaskReport[]): string {
  const kind = tasks.some(({ name }) => name === first) ? 'Task' : 'Job';
  const subject = others.length > 0 ? `and ${others.length} more are` : 'is';
  return `${kind} ${quoted(first)} ${subject} ${trouble}.`;
}
