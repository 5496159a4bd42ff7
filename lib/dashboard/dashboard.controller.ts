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
import { Actions } from './actions';
import type { DashboardSettings } from './dashboard.options';
import { begin, type HttpRequest, type HttpResponse, queryOf } from './http';
import { PageFiles } from './page-files';
import { demandActionHeader, demandSameOrigin } from './same-origin';
import { UpdateStreams } from './update-streams';

/** A class for each mount, since Nest keeps the path and the guards on the class. */
export function dashboardController({ path, guards }: DashboardSettings): Type {
  @Controller({ path, version: VERSION_NEUTRAL })
  @UseGuards(...guards)
  class ZkLeaderDashboardController {
    constructor(
      private readonly files: PageFiles,
      private readonly streams: UpdateStreams,
      private readonly actions: Actions,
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

    @Get('events')
    events(@Req() request: HttpRequest, @Res() response: HttpResponse): void {
      demandSameOrigin(request);
      const headers = { 'content-type': 'text/event-stream', 'x-accel-buffering': 'no' };
      this.streams.serve(begin(response, headers));
    }

    /** The action is in the query, since the app may have no parser for a body. */
    @Post('actions')
    async act(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
      demandSameOrigin(request);
      demandActionHeader(request);
      await this.actions.perform(queryOf(request).get('action'));
      begin(response, { 'content-type': 'application/json' }).end('{}');
    }
  }
  return ZkLeaderDashboardController;
}
