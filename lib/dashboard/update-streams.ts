import type { ServerResponse } from 'node:http';
import { Inject, Injectable, type OnModuleDestroy } from '@nestjs/common';
import type { JobReport } from '../status/job-report';
import type { StatusView } from '../status/status-feed';
import { LocalGroup } from '../status/status.module';
import type { Cancel } from '../support/clock';
import { DASHBOARD_SETTINGS, type DashboardSettings } from './dashboard.options';
import { select } from './selection';
import type { Overview, View } from './update';

/** A page that hears nothing for some of these says that it is stale. */
const HEARTBEAT_MS = 1000;
/** The page then opens another, which has to pass the guard again. */
const STREAM_LIFE_MS = 60_000;
const NO_JOBS: JobReport[] = [];

/** The server-sent events of every open page, all from one feed. */
@Injectable()
export class UpdateStreams implements OnModuleDestroy {
  private readonly open = new Set<ServerResponse>();
  private isClosed = false;

  constructor(
    private readonly group: LocalGroup,
    @Inject(DASHBOARD_SETTINGS) private readonly settings: DashboardSettings,
  ) {}

  serve(response: ServerResponse, wanted: View): void {
    const { feed, access } = this.group;
    // No polite refusal: the page would ask again on the same connection, and keep the server open.
    if (this.isClosed) return void response.destroy();
    // It may have hung up while the guard was deciding, and would then never emit 'close'.
    if (response.destroyed) return;
    let sent = new Set<string>();
    let cancelHeartbeat: Cancel | undefined;

    const send = (view: StatusView): void => {
      cancelHeartbeat?.();
      cancelHeartbeat = access.clock.after(HEARTBEAT_MS, () => send(view));
      // A slow reader skips views, and so nothing piles up here.
      if (response.writableNeedDrain || response.writableEnded) return;
      const { jobs, paging } = select(view.status?.jobs ?? NO_JOBS, wanted);
      const encoded = jobs.map((job) => JSON.stringify(job));
      const changed = encoded.filter((json) => !sent.has(json)).join(',');
      const rest = JSON.stringify({ overview: this.overviewOf(view), paging });
      response.write(`data: {"changed":[${changed}],${rest.slice(1)}\n\n`);
      sent = new Set(encoded);
    };
    const unfollow = feed.follow(send);
    const cancelEnd = access.clock.after(STREAM_LIFE_MS, () => response.end());
    this.open.add(response);
    response.on('close', () => {
      this.open.delete(response);
      for (const cancel of [unfollow, cancelEnd, cancelHeartbeat]) cancel?.();
    });
  }

  /** An HTTP server does not close while a response is open. */
  onModuleDestroy(): void {
    this.isClosed = true;
    for (const response of this.open) response.destroy();
  }

  private overviewOf({ status, readAt, stale }: StatusView): Overview {
    const { settings } = this.group;
    return {
      group: settings.name,
      servedBy: settings.member.id,
      actions: this.settings.actions,
      membership: status && { master: status.master, members: status.members },
      tasks: status?.tasks,
      locks: status?.locks,
      readAt,
      stale,
    };
  }
}
