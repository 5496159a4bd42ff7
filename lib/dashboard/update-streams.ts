import type { ServerResponse } from 'node:http';
import { Inject, Injectable, type OnModuleDestroy } from '@nestjs/common';
import type { HandlerReport } from '../status/handler-report';
import type { StatusView } from '../status/status-feed';
import { LocalGroup } from '../status/status.module';
import { notesOn, summaryOf } from '../status/troubles';
import type { Cancel } from '../support/clock';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import { byName, MAX_LISTED } from '../support/text';
import { DASHBOARD_SETTINGS, type DashboardSettings } from './dashboard.options';
import { Searches } from './searches';
import { type Shown, ShownJobs } from './shown-jobs';
import type { Overview, View } from './update';

/** A page that misses several heartbeats in a row says that it is stale. */
const HEARTBEAT_MS = 1000;
/**
 * A stream is ended after this time. The page then opens another stream, which has to pass the
 * guard again.
 */
const STREAM_LIFE_MS = 60_000;
const MAX_HANDLERS = 100;

/** The server-sent events of every open page, all from one feed. */
@Injectable()
export class UpdateStreams implements OnModuleDestroy {
  private readonly open = new Set<ServerResponse>();
  private isClosed = false;

  constructor(
    private readonly group: LocalGroup,
    private readonly searches: Searches,
    @Inject(DASHBOARD_SETTINGS) private readonly settings: DashboardSettings,
  ) {}

  serve(response: ServerResponse, wanted: View): void {
    const { feed, access } = this.group;
    // The connection is destroyed. After an error response the page would ask again on the same
    // connection, and so keep the server open.
    if (this.isClosed) return void response.destroy();
    // The browser may have hung up while the guard was deciding, and the response would then never
    // emit 'close'.
    if (response.destroyed) return;
    const { searches } = this;
    const source = new ShownJobs(this.group, searches, wanted);
    let view: StatusView = {};
    let shown: Shown = { jobs: [], gone: [] };
    let sent = new Set<string>();
    let cancelHeartbeat: Cancel | undefined;

    const send = (): void => {
      cancelHeartbeat?.();
      if (!this.open.has(response)) return;
      cancelHeartbeat = access.clock.after(HEARTBEAT_MS, send);
      // A slow reader skips views, and so nothing piles up here.
      if (response.writableNeedDrain || response.writableEnded) return;
      const { jobs, paging, gone } = shown;
      const encoded = jobs.map((job) => JSON.stringify(job));
      const changed = encoded.filter((json) => !sent.has(json)).join(',');
      const rest = JSON.stringify({ overview: this.overviewOf(view), paging, gone });
      response.write(`data: {"changed":[${changed}],${rest.slice(1)}\n\n`);
      sent = new Set(encoded);
    };
    const step = async (): Promise<NextStep> => {
      if (view.status && view.stale === undefined) shown = await source.read(view.status);
      else if (view.status && !shown.paging) shown = source.recall(view.status);
      send();
      return undefined;
    };
    // A step's error is ignored here, since the feed meets the same error and marks the view as
    // stale.
    const loop = new SerialLoop(access.clock, step, () => {});
    this.open.add(response);
    searches.on('found', loop.wake);
    const unfollow = feed.follow((next) => {
      view = next;
      loop.wake();
    });
    const cancelEnd = access.clock.after(STREAM_LIFE_MS, () => response.end());
    response.on('close', () => {
      this.open.delete(response);
      searches.off('found', loop.wake);
      loop.stop();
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
      summary: status && summaryOf(status).slice(0, MAX_LISTED),
      notes: status && notesOn(status).slice(0, MAX_LISTED),
      handlers: status && shownHandlers(status.handlers),
      handlerCount: status?.handlers.length,
      countedAt: status?.countedAt,
      tasks: status?.tasks,
      locks: status?.locks,
      lockCount: status?.lockCount,
      readAt,
      stale,
    };
  }
}

function shownHandlers(handlers: HandlerReport[]): Overview['handlers'] {
  return handlers
    .toSorted((a, b) => Number(a.state === 'ok') - Number(b.state === 'ok'))
    .slice(0, MAX_HANDLERS)
    .toSorted(byName)
    .map(({ worst: _worst, ...handler }) => handler);
}
