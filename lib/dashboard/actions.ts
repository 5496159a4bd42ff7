import { ForbiddenException, Inject, Injectable } from '@nestjs/common';
import * as v from 'valibot';
import { ACTIONS } from '../actions';
import type { Action, ActionContext } from '../actions/action';
import { MAX_TICKS } from '../actions/trigger';
import { LocalGroup } from '../status/status.module';
import { quoted } from '../support/text';
import { CAUSE } from '../work/retry';
import { DASHBOARD_SETTINGS, type DashboardSettings } from './dashboard.options';
import { type HttpRequest, parameterOf } from './http';
import { Searches } from './searches';
import type { Answer, PageAction } from './update';

const Time = v.pipe(v.number(), v.safeInteger(), v.minValue(0), v.maxValue(8e15));
const [job, handler, definition] = [v.string(), v.string(), v.optional(v.string())];

const ActionSchema: v.GenericSchema<unknown, PageAction> = v.union([
  v.object({ type: v.picklist(['pause', 'resume', 'prune']), job }),
  v.object({ type: v.picklist(['trigger', 'unschedule']), job, definition }),
  v.object({
    type: v.literal('cancel'),
    job,
    definition,
    force: v.optional(v.union([v.boolean(), v.literal('if stuck')])),
    run: v.nullish(v.string()),
    triggeredAt: v.optional(Time),
  }),
  v.object({
    type: v.literal('rerun'),
    job,
    definition,
    entry: v.optional(v.object({ tick: Time, lastTick: Time, ticks: v.optional(v.number()) })),
    ticks: v.optional(v.pipe(v.array(Time), v.maxLength(MAX_TICKS))),
  }),
  v.object({
    type: v.picklist(['pauseHandler', 'resumeHandler']),
    handler,
    pausedAt: v.optional(v.number()),
  }),
  v.object({
    type: v.literal('retryMany'),
    handler,
    cause: v.optional(CAUSE),
    asked: v.optional(v.object({ atMs: Time, ticks: v.number() })),
  }),
  v.object({ type: v.literal('handover'), term: v.number() }),
]);

/**
 * Serves the page's buttons. The page sends the proposed request back to have it performed, so any
 * replica can perform it.
 */
@Injectable()
export class Actions {
  private readonly context: ActionContext;

  constructor(
    private readonly group: LocalGroup,
    private readonly searches: Searches,
    @Inject(DASHBOARD_SETTINGS) private readonly settings: DashboardSettings,
  ) {
    const { access, replica, feed } = group;
    this.context = {
      access,
      admin: replica.admin,
      schedulesOf: async (name) =>
        feed.census.latest?.tallies.find((tally) => tally.name === name)?.schedules,
    };
  }

  async propose(request: HttpRequest): Promise<Answer> {
    const [action, wanted] = this.actionOf(request);
    const proposal = await action.propose(this.context, wanted);
    if ('outcome' in proposal) return { text: proposal.outcome.text };
    // Parsing drops the fields that only a caller in this process can use, such as the `plan` of a
    // retry.
    const proposed = v.parse(ActionSchema, { ...proposal.request, type: wanted.type });
    return { action: proposed, question: proposal.question };
  }

  async perform(request: HttpRequest): Promise<Answer> {
    const [action, wanted] = this.actionOf(request);
    const { text } = await action.perform(this.context, wanted);
    this.group.feed.census.outdate();
    this.searches.outdate();
    const asked = `${wanted.type} ${quoted(subjectOf(wanted))}`;
    this.group.replica.log.log(`The status page asked for: ${asked}. ${text}`);
    return { text };
  }

  private actionOf(request: HttpRequest): [Action<PageAction>, PageAction] {
    if (!this.settings.actions) {
      throw new ForbiddenException('The page is read-only. Mount it with actions: true.');
    }
    const wanted = parameterOf(request, 'action', ActionSchema, 'an action');
    return [ACTIONS[wanted.type] as Action<PageAction>, wanted];
  }
}

function subjectOf(action: PageAction): string {
  if ('job' in action) return action.job;
  return action.type === 'handover' ? `term ${action.term}` : action.handler!;
}
