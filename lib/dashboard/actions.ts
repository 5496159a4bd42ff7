import { ForbiddenException, Inject, Injectable } from '@nestjs/common';
import * as v from 'valibot';
import { requestHandover } from '../work/handover';
import { LocalGroup } from '../status/status.module';
import { setPaused } from '../work/pause';
import { quoted } from '../support/text';
import { DASHBOARD_SETTINGS, type DashboardSettings } from './dashboard.options';
import { type HttpRequest, parameterOf } from './http';
import { refusalOf } from './refusal';
import type { Action } from './update';

const ActionSchema: v.GenericSchema<unknown, Action> = v.union([
  v.object({
    type: v.literal('trigger'),
    job: v.string(),
    tick: v.optional(v.pipe(v.number(), v.safeInteger(), v.minValue(0))),
  }),
  v.object({ type: v.picklist(['pause', 'resume', 'cancel', 'unschedule']), job: v.string() }),
  v.object({ type: v.literal('handover'), term: v.number() }),
]);
const AN_ACTION =
  'a trigger, pause, resume, cancel or unschedule with its job, or of a handover with its term';

/** The page's buttons. They make the same edits as `JobsService` and the command line. */
@Injectable()
export class Actions {
  constructor(
    private readonly group: LocalGroup,
    @Inject(DASHBOARD_SETTINGS) private readonly settings: DashboardSettings,
  ) {}

  async perform(request: HttpRequest): Promise<void> {
    if (!this.settings.actions) {
      throw new ForbiddenException('The page is read-only. Mount it with actions: true.');
    }
    const action = parameterOf(request, 'action', ActionSchema, AN_ACTION);
    try {
      await this.apply(action);
    } catch (error) {
      throw refusalOf(error);
    }
    const subject =
      action.type === 'handover' ? `term ${action.term}` : `job ${quoted(action.job)}`;
    const article = action.type === 'unschedule' ? 'an' : 'a';
    this.group.replica.log.log(
      `The status page asked for ${article} ${action.type} of ${subject}.`,
    );
  }

  private apply(action: Action): Promise<unknown> {
    const { access, replica } = this.group;
    switch (action.type) {
      case 'handover':
        return requestHandover(access, action.term);
      case 'trigger':
        return replica.admin.trigger(action.job, { tick: action.tick });
      case 'pause':
      case 'resume':
        return setPaused(replica, action.job, action.type === 'pause');
      default:
        return replica.admin[action.type](action.job);
    }
  }
}
