import {
  BadRequestException,
  ConflictException,
  ForbiddenException,
  type HttpException,
  Inject,
  Injectable,
  NotFoundException,
  ServiceUnavailableException,
} from '@nestjs/common';
import * as v from 'valibot';
import { UnknownJobError } from '../jobs/admin/errors';
import { requestHandover } from '../status/handover';
import { LocalGroup } from '../status/status.module';
import { setPaused } from '../status/steer';
import { messageOf } from '../support/errors';
import { quoted } from '../support/text';
import { hasCode } from '../zookeeper/protocol';
import { DASHBOARD_SETTINGS, type DashboardSettings } from './dashboard.options';
import type { Action } from './update';

const ActionJson: v.GenericSchema<string, Action> = v.pipe(
  v.string(),
  v.parseJson(),
  v.union([
    v.object({
      type: v.literal('trigger'),
      job: v.string(),
      tick: v.optional(v.pipe(v.number(), v.safeInteger(), v.minValue(0))),
    }),
    v.object({ type: v.picklist(['pause', 'resume', 'cancel', 'unschedule']), job: v.string() }),
    v.object({ type: v.literal('handover'), term: v.number() }),
  ]),
);

/** The page's buttons. They make the same edits as `JobsService` and the command line. */
@Injectable()
export class Actions {
  constructor(
    private readonly group: LocalGroup,
    @Inject(DASHBOARD_SETTINGS) private readonly settings: DashboardSettings,
  ) {}

  async perform(json: string | null): Promise<void> {
    if (!this.settings.actions) {
      throw new ForbiddenException('The page is read-only. Mount it with actions: true.');
    }
    const { success, output: action } = v.safeParse(ActionJson, json);
    if (!success) {
      throw new BadRequestException(
        '"action" is not the JSON of a trigger, pause, resume, cancel or unschedule with its job, or of a handover with its term.',
      );
    }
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

function refusalOf(error: unknown): HttpException {
  if (error instanceof UnknownJobError) return new NotFoundException(error.message);
  if (!hasCode(error, 'disconnected')) return new ConflictException(messageOf(error));
  return new ServiceUnavailableException(
    'This replica cannot reach ZooKeeper. The request may or may not have taken effect.',
  );
}
