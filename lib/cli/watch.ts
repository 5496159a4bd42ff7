import type { JobListOptions } from '../jobs/job.types';
import { restAfter, schedulesIn } from '../status/census';
import { type NamedGroup, readStatus } from '../status/group-status';
import { StatusFeed, type StatusView } from '../status/status-feed';
import type { Verdict } from '../status/verdict';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import { printable } from '../support/text';
import { formatTime } from './format';
import { type Output, toJson } from './output';
import { statusLines } from './status-lines';
import { shownStatusOf, type ShownStatus } from './status-view';

const HOME_AND_CLEAR = '\x1b[H\x1b[J';
const WRAP_OFF = '\x1b[?7l';
const WRAP_ON = '\x1b[?7h';

type ShownView = Omit<StatusView, 'status'> & { readonly status?: ShownStatus };

/** Shows each view until a signal comes. An outage does not end it. */
export function watch(
  access: NamedGroup,
  listing: JobListOptions | undefined,
  output: Output,
): Promise<void> {
  const show = process.stdout.isTTY && !output.isJson ? redraw : appending(output);
  const { clock } = access;
  let view: StatusView = {};
  let shown: ShownStatus | undefined;
  let listed: Verdict[] | undefined;
  let listAtMs = -Infinity;
  const step = async (): Promise<NextStep> => {
    const { status, stale } = view;
    if (status && stale === undefined) {
      if (listing && clock.monoMs() >= listAtMs) {
        ({ listed } = await readStatus(access, listing));
        listAtMs = clock.monoMs() + restAfter(status.jobs.length + schedulesIn(status.handlers));
      }
      shown = await shownStatusOf(access, { ...status, listed }, listing);
    }
    show({ ...view, status: shown });
    return undefined;
  };
  return new Promise((resolve, reject) => {
    // A step's error is ignored here, since the feed meets the same error and marks the view as
    // stale.
    const loop = new SerialLoop(clock, step, () => {});
    const stop = new StatusFeed(access, reject, { mayWrite: false }).follow((next) => {
      view = next;
      loop.wake();
    });
    for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => resolve(stop()));
  });
}

function linesOf({ status, stale, readAt }: ShownView): string[] {
  const lines = status ? statusLines(status) : [];
  if (stale === undefined) return lines;
  const age = readAt ? ` This is the group as of ${formatTime(readAt)}.` : '';
  return [`STALE: ${printable(stale)}.${age}`, '', ...lines];
}

/**
 * The lines are cut to the height of the screen, so that the master's line never scrolls off it.
 */
function redraw(view: ShownView): void {
  const lines = linesOf(view);
  const room = Math.max((process.stdout.rows || Infinity) - 2, 1);
  if (lines.length > room + 1) lines.splice(room, Infinity, `… ${lines.length - room} more lines`);
  process.stdout.write(`${HOME_AND_CLEAR}${WRAP_OFF}${lines.join('\n')}${WRAP_ON}\n`);
}

/**
 * For a pipe or a file. A view is printed only if it differs from the last in more than the time
 * that has passed.
 */
function appending(output: Output): (view: ShownView) => void {
  let last = '';
  return (view) => {
    const data = { ...view.status, stale: view.stale };
    const essence = JSON.stringify(data, (key, value: unknown) =>
      ['overdueMs', 'oldestWaitMs', 'countedAt', 'standstill', 'unchangedMs', 'trouble'].includes(
        key,
      )
        ? 0
        : value,
    );
    if (essence === last || process.stdout.writableNeedDrain) return;
    last = essence;
    console.log(output.isJson ? toJson(data) : `${linesOf(view).join('\n')}\n`);
  };
}
