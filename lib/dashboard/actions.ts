import { ForbiddenException, Inject, Injectable } from '@nestjs/common';
import * as v from 'valibot';
import { undoneAmong } from '../jobs/state/reruns';
import { findRetries } from '../status/retry-search';
import { LocalGroup } from '../status/status.module';
import { quoted } from '../support/text';
import { cancelText, retryText, switchText } from '../work/effects';
import { requestHandover } from '../work/handover';
import { setHandlerPaused, setPaused } from '../work/pause';
import { CAUSE, choiceOf, retryJob, retryJobs } from '../work/retry';
import { DASHBOARD_SETTINGS, type DashboardSettings } from './dashboard.options';
import { type HttpRequest, parameterOf } from './http';
import { refusalOf } from './refusal';
import { Searches } from './searches';
import type { Action, Row } from './update';

/** They travel in an address. */
export const MAX_TICKS = 100;

const Tick = v.pipe(v.number(), v.safeInteger(), v.minValue(0), v.maxValue(8e15));
const [job, handler] = [v.string(), v.string()];

export const RowSchema: v.GenericSchema<unknown, Row> = v.object({
  job,
  tick: Tick,
  lastTick: Tick,
  ticks: v.optional(v.number()),
});

const ActionSchema: v.GenericSchema<unknown, Action> = v.union([
  v.object({ type: v.picklist(['trigger', 'pause', 'resume', 'unschedule']), job }),
  v.object({ type: v.literal('cancel'), job, force: v.optional(v.boolean()) }),
  v.object({ type: v.literal('rerun'), job, ticks: v.pipe(v.array(Tick), v.maxLength(MAX_TICKS)) }),
  v.object({ type: v.picklist(['pause handler', 'resume handler']), handler }),
  v.object({ type: v.literal('retry'), handler, cause: v.optional(CAUSE) }),
  v.object({ type: v.literal('handover'), term: v.number() }),
]);

/** The page's buttons. They make the same edits as `JobsService` and the command line. */
@Injectable()
export class Actions {
  constructor(
    private readonly group: LocalGroup,
    private readonly searches: Searches,
    @Inject(DASHBOARD_SETTINGS) private readonly settings: DashboardSettings,
  ) {}

  /** Gives what has come of it, in words. */
  async perform(request: HttpRequest): Promise<string> {
    if (!this.settings.actions) {
      throw new ForbiddenException('The page is read-only. Mount it with actions: true.');
    }
    const action = parameterOf(request, 'action', ActionSchema, 'an action');
    const effect = await this.apply(action).catch((error: unknown) => {
      throw refusalOf(error);
    });
    this.group.feed.census.outdate();
    this.searches.outdate();
    const name =
      'job' in action ? action.job : 'handler' in action ? action.handler : `term ${action.term}`;
    this.group.replica.log.log(
      `The status page asked for: ${action.type} ${quoted(name)}. ${effect}`,
    );
    return effect;
  }

  private async apply(action: Action): Promise<string> {
    const { access, replica } = this.group;
    const { admin } = replica;
    switch (action.type) {
      case 'handover':
        await requestHandover(access, action.term);
        return 'The master is asked to hand over.';
      case 'trigger':
        await admin.trigger(action.job);
        return `Job ${quoted(action.job)} is triggered.`;
      case 'rerun': {
        const count = await retryJob(replica, action.job, (record) =>
          undoneAmong(
            record,
            action.ticks.filter((tick) => tick <= Math.max(record.through, access.clock.wallMs())),
          ),
        );
        return count > 0
          ? retryText({ count, refused: [] })
          : 'That waits or runs already, or has succeeded.';
      }
      case 'retry': {
        const choose = choiceOf(action);
        const { jobs } = await findRetries(access, action, choose);
        return retryText(await retryJobs(replica, jobs, choose));
      }
      case 'cancel':
        return cancelText(action.job, await admin.cancel(action.job, action.force));
      case 'unschedule':
        return `Job ${quoted(action.job)} ${(await admin.unschedule(action.job)) ? 'is removed' : 'was gone already'}.`;
      case 'pause':
      case 'resume': {
        const isPaused = action.type === 'pause';
        const isChanged = await setPaused(replica, action.job, isPaused);
        const { kind } = await admin.lookUp(action.job);
        return switchText(kind === 'task' ? 'Task' : 'Job', action.job, { isPaused, isChanged });
      }
      default: {
        const isPaused = action.type === 'pause handler';
        const isChanged = await setHandlerPaused(access, action.handler, isPaused);
        return switchText('Handler', action.handler, { isPaused, isChanged });
      }
    }
  }
}
