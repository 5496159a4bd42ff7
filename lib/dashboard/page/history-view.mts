/** A job's recent ticks: as a strip of bars, and as a table. */
import { button } from './button.mjs';
import { h, tableHead } from './dom.mjs';
import { dateTime, duration, verbatim } from './format.mjs';
import type { Job } from './state.mjs';

type Entry = Job['history'][number];

const BARS = 20;
const HEIGHTS = 5;

/** Oldest first. The height of a success shows how long it took, against the longest. */
export function timeline({ history }: Job): HTMLElement {
  const entries = history.slice(0, BARS).toReversed();
  const longestMs = Math.max(1, ...entries.map(({ durationMs = 0 }) => durationMs));
  const bars = entries.map((entry) => {
    const { outcome, scheduledAt, durationMs, error } = entry;
    const took = durationMs === undefined ? '' : ` in ${duration(durationMs)}`;
    return h('span', {
      'data-outcome': outcome,
      'data-height': String(Math.ceil(((durationMs ?? 0) / longestMs) * HEIGHTS)),
      title: `${dateTime(scheduledAt)}: ${outcome}${took}${error ? `\n${error}` : ''}`,
    });
  });
  const tally = [...new Set(entries.map(({ outcome }) => outcome))].map(
    (outcome) => `${entries.filter((entry) => entry.outcome === outcome).length} ${outcome}`,
  );
  const label = `Recent runs: ${tally.join(', ') || 'none'}`;
  return h('div', { class: 'timeline', role: 'img', 'aria-label': label }, ...bars);
}

export function historyTable({ name, history, running }: Job, canAct: boolean): HTMLElement {
  if (history.length === 0) {
    return h('p', { class: 'muted' }, running ? 'This is its first run.' : 'It has not run yet.');
  }
  const headers = ['Tick', 'Outcome', 'Started', 'Took', 'Replica', 'Note'];
  const done = new Set(
    history.flatMap((entry) => (entry.outcome === 'succeeded' ? entry.scheduledAt : [])),
  );
  const rerunOf = ({
    scheduledAt,
    lastScheduledAt = scheduledAt,
    ticks,
  }: Entry): HTMLElement | false => {
    const [tick, lastTick] = [Date.parse(scheduledAt), Date.parse(lastScheduledAt)];
    const isRow = lastTick > tick;
    return (
      canAct &&
      (isRow || (!done.has(scheduledAt) && scheduledAt !== running?.scheduledAt)) &&
      button(
        isRow
          ? { type: 'rerun row', job: name, tick, lastTick, ticks }
          : { type: 'rerun', job: name, ticks: [tick] },
        { label: `Run again: ${name}, ${dateTime(scheduledAt)}` },
        'Run again',
      )
    );
  };
  return h(
    'table',
    { class: 'history', 'aria-label': `Recent runs of ${name}` },
    tableHead(headers),
    h('tbody', {}, ...history.map((entry) => rowOf(entry, rerunOf(entry)))),
  );
}

function rowOf(entry: Entry, rerun: HTMLElement | false): HTMLElement {
  const { scheduledAt, lastScheduledAt = scheduledAt, attempt = 1, outcome, error } = entry;
  const notes = [
    entry.triggered && 'Triggered.',
    attempt > 1 && `Attempt ${attempt}.`,
    lastScheduledAt !== scheduledAt &&
      `${entry.ticks ?? 'Many'} ticks, up to ${dateTime(lastScheduledAt)}:`,
  ];
  return h(
    'tr',
    { 'data-key': `${scheduledAt} ${attempt} ${outcome}` },
    h('td', {}, dateTime(scheduledAt)),
    h('td', {}, h('span', { class: 'outcome', 'data-outcome': outcome }, outcome)),
    h('td', {}, entry.startedAt && dateTime(entry.startedAt)),
    h('td', {}, entry.durationMs !== undefined && duration(entry.durationMs)),
    h('td', {}, entry.replica !== undefined && verbatim(entry.replica)),
    h(
      'td',
      {},
      ...notes.map((note) => note && `${note} `),
      error && verbatim(error, 'error'),
      rerun,
    ),
  );
}
