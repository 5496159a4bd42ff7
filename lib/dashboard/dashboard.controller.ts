import {
  Controller,
  Get,
  NotFoundException,
  Post,
  Req,
  Res,
  type Type,
  UseGuards,
  VERSION_NEUTRAL,
} from '@nestjs/common';
import * as v from 'valibot';
import { LocalGroup } from '../status/status.module';
import { Actions } from './actions';
import type { DashboardSettings } from './dashboard.options';
import { begin, type HttpRequest, type HttpResponse, parameterOf } from './http';
import { PageFiles } from './page-files';
import { refusalOf } from './refusal';
import { demandActionHeader, demandSameOrigin } from './same-origin';
import { ViewSchema } from './selection';
import { UpdateStreams } from './update-streams';

/**
 * Makes a controller class for each mount, since Nest keeps the path and the guards on the class.
 *
 * A page stays open through a deploy. So when the messages of a route change, give the route
 * another name. A page from the release before then gets no answer, and says that it is stale.
 */
export function dashboardController({ path, guards }: DashboardSettings): Type {
  @Controller({ path, version: VERSION_NEUTRAL })
  @UseGuards(...guards)
  class ZkLeaderDashboardController {
    constructor(
      private readonly files: PageFiles,
      private readonly streams: UpdateStreams,
      private readonly actions: Actions,
      private readonly group: LocalGroup,
    ) {}

    @Get()
    page(@Res() response: HttpResponse): void {
      begin(response, {
        'content-type': 'text/html; charset=utf-8',
        'content-security-policy': this.files.policy,
        // Under "no-referrer", which Helmet sets, a browser may hide the origin of an action.
        'referrer-policy': 'same-origin',
      }).end(this.files.html);
    }

    @Get('scripts/:name')
    script(@Req() { params }: HttpRequest, @Res() response: HttpResponse): void {
      const script = this.files.scripts.get(params.name ?? '');
      if (script === undefined) throw new NotFoundException();
      begin(response, { 'content-type': 'text/javascript; charset=utf-8' }).end(script);
    }

    @Get('updates')
    updates(@Req() request: HttpRequest, @Res() response: HttpResponse): void {
      demandSameOrigin(request);
      const view = parameterOf(request, 'view', ViewSchema, 'a view');
      const headers = { 'content-type': 'text/event-stream', 'x-accel-buffering': 'no' };
      this.streams.serve(begin(response, headers), view);
    }

    @Get('failures')
    async failures(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
      demandSameOrigin(request);
      const job = parameterOf(request, 'job', v.string(), 'a name');
      await reply(response, this.group.replica.admin.lastFailures(job));
    }

    /**
     * A proposal changes nothing, but is only for users who may act. It is a POST because a guard
     * tells acting from looking by the HTTP method.
     */
    @Post('propose')
    async propose(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
      demandSameOrigin(request);
      demandActionHeader(request);
      await reply(response, this.actions.propose(request));
    }

    /** The action is in the query, since the app may have no parser for a body. */
    @Post('act')
    async act(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
      demandSameOrigin(request);
      demandActionHeader(request);
      await reply(response, this.actions.perform(request));
    }
  }
  return ZkLeaderDashboardController;
}

async function reply(response: HttpResponse, answer: Promise<object>): Promise<void> {
  const body = await answer.catch((error: unknown) => {
    throw refusalOf(error);
  });
  begin(response, { 'content-type': 'application/json' }).end(JSON.stringify(body));
}
