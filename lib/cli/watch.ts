import type { NamedGroup } from '../status/group-status';
import { StatusFeed, type StatusView } from '../status/status-feed';
import { printable } from '../support/text';
import { formatTime } from './format';
import { type Output, toJson } from './output';
import { statusLines } from './status-lines';

const HOME_AND_CLEAR = '\x1b[H\x1b[J';
const WRAP_OFF = '\x1b[?7l';
const WRAP_ON = '\x1b[?7h';

/** Shows each view until a signal comes. An outage does not end it. */
export function watch(access: NamedGroup, output: Output): Promise<void> {
  const show = process.stdout.isTTY && !output.isJson ? redraw : appending(output);
  return new Promise((resolve, reject) => {
    const stop = new StatusFeed(access, reject).follow(show);
    for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => resolve(stop()));
  });
}

function linesOf({ status, stale, readAt }: StatusView): string[] {
  const lines = status ? statusLines(status) : [];
  if (stale === undefined) return lines;
  const age = readAt ? ` This is the group as of ${formatTime(readAt)}.` : '';
  return [`STALE: ${printable(stale)}.${age}`, '', ...lines];
}

/** Cut to the screen, so that the master never scrolls off it. */
function redraw(view: StatusView): void {
  const lines = linesOf(view);
  const room = Math.max((process.stdout.rows || Infinity) - 2, 1);
  if (lines.length > room + 1) lines.splice(room, Infinity, `… ${lines.length - room} more lines`);
  process.stdout.write(`${HOME_AND_CLEAR}${WRAP_OFF}${lines.join('\n')}${WRAP_ON}\n`);
}

/** For a pipe or a file: only what differs in more than the time that has passed. */
function appending(output: Output): (view: StatusView) => void {
  let last = '';
  return (view) => {
    const data = { ...view.status, stale: view.stale };
    const essence = JSON.stringify(data, (key, value: unknown) =>
      key === 'overdueMs' ? 0 : value,
    );
    if (essence === last || process.stdout.writableNeedDrain) return;
    last = essence;
    console.log(output.isJson ? toJson(data) : `${linesOf(view).join('\n')}\n`);
  };
}
