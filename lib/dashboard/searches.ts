import { EventEmitter } from 'node:events';
import { Injectable } from '@nestjs/common';
import { restAfter } from '../status/census';
import type { GroupStatus } from '../status/group-status';
import { JobReader } from '../status/job-reader';
import { LocalGroup } from '../status/status.module';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import { PageSelection } from './selection';
import type { Paging, View } from './update';

/**
 * An open page asks for its search at least this often. A search that nobody has asked for in this
 * time is dropped.
 */
const WANTED_MS = 5000;

interface Search {
  readonly view: View;
  paging?: Paging;
  askedAtMs: number;
  dueAtMs: number;
}

/**
 * Finds the jobs that each open page lists. A pass over the stored schedules is made for one view
 * at a time, and each view rests between its passes.
 */
@Injectable()
export class Searches extends EventEmitter<{ found: [] }> {
  private readonly searches = new Map<string, Search>();
  private readonly loop: SerialLoop;

  constructor(private readonly group: LocalGroup) {
    super();
    this.setMaxListeners(0);
    // A step's error is ignored here, since the feed meets the same error and marks the view as
    // stale.
    this.loop = new SerialLoop(
      group.access.clock,
      () => this.step(),
      () => {},
    );
  }

  /** Undefined until the first pass for that view has ended. */
  pagingOf(view: View, { jobs }: GroupStatus): Paging | undefined {
    const selection = new PageSelection(view);
    if (!selection.isOfStored) {
      for (const job of jobs) selection.visit(job);
      return selection.paging;
    }
    const key = JSON.stringify({ ...view, kept: undefined });
    const search = this.searches.get(key) ?? { view, askedAtMs: 0, dueAtMs: -Infinity };
    search.askedAtMs = this.group.access.clock.monoMs();
    this.searches.set(key, search);
    this.loop.wake();
    return search.paging;
  }

  /**
   * Makes every search due again. Call it after an edit, so that whoever made the edit sees its
   * effect.
   */
  outdate(): void {
    for (const search of this.searches.values()) search.dueAtMs = -Infinity;
  }

  private async step(): Promise<NextStep> {
    const { access, feed } = this.group;
    const { searches } = this;
    const startMs = access.clock.monoMs();
    for (const [key, { askedAtMs }] of searches) {
      if (askedAtMs < startMs - WANTED_MS) searches.delete(key);
    }
    const due = [...searches.values()].filter(({ dueAtMs }) => dueAtMs <= startMs);
    // The newest search that has no result goes first. While someone types, that is the search they
    // are waiting for.
    const search = due.findLast(({ paging }) => !paging) ?? due[0];
    if (!search) return searches.size > 0 ? WANTED_MS : undefined;
    const selection = new PageSelection(search.view);
    const { recordCount } = await new JobReader(access, [selection], { cache: feed.reader }).scan();
    search.paging = selection.paging;
    search.dueAtMs = access.clock.monoMs() + restAfter(recordCount);
    this.emit('found');
    return 0;
  }
}
