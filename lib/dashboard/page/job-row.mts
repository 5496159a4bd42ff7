import { button } from './button.mjs';
import { type Child, h } from './dom.mjs';
import { capitalised, duration, relativeTime, verbatim } from './format.mjs';
import { timeline } from './history-view.mjs';
import { detailsOf } from './job-details.mjs';
import { isStale, type Job, nowMsOf, type PageState } from './state.mjs';

export const STATE_NAMES: Record<Job['state'], string> = {
  failing: 'Failing',
  stuck: 'Stuck',
  overdue: 'Overdue',
  unowned: 'Unowned',
  paused: 'Paused',
  running: 'Running',
  waiting: 'Waiting',
  finished: 'Finished',
  ok: 'OK',
};

export function isState(word: string | null | undefined): word is Job['state'] {
  return Object.hasOwn(STATE_NAMES, word ?? '');
}

export function columnsOf({ overview }: PageState): string[] {
  const columns = ['Job', 'State', 'Owner', 'Last run', 'Next run', 'Recent runs'];
  return overview?.actions ? [...columns, 'Actions'] : columns;
}

/** A job's row, with what is wrong and, once expanded, its history below it. */
export function jobRows(job: Job, state: PageState): HTMLElement {
  const { name, lastRun, nextRunAt, owner } = job;
  const nowMs = nowMsOf(state);
  const expanded = state.expanded.has(name);
  // While the list is held in place, a row keeps the lines that it had and gets no new lines.
  const shape = (expanded ? job : state.held?.get(name)) ?? job;
  const trouble = troubleLine(shape);
  const isOver = job.trouble === undefined;
  const cell = (className: string, ...children: Child[]): HTMLElement =>
    h('td', { class: className }, ...children);
  const wide = (key: string, ...children: Child[]): HTMLElement =>
    h(
      'tr',
      { class: key, 'data-key': key },
      h('td', { colspan: String(columnsOf(state).length) }, ...children),
    );

  const row = h(
    'tr',
    { class: 'job' },
    h(
      'th',
      { scope: 'row' },
      button({ type: 'expand', job: name }, { class: 'name', expanded }, verbatim(name)),
      h('div', { class: 'schedule' }, h('code', {}, job.schedule), ` ${remarksOn(job)}`),
    ),
    cell('state', badgeOf(job)),
    cell('owner', owner === undefined ? '–' : verbatim(owner)),
    cell(
      'last',
      lastRun?.startedAt ? relativeTime(lastRun.startedAt, nowMs) : '–',
      lastRun && h('div', { class: 'muted' }, outcomeOf(lastRun)),
    ),
    cell('next', nextRunAt ? relativeTime(nextRunAt, nowMs) : '–'),
    cell('recent', timeline(job)),
    state.overview?.actions === true && cell('actions', ...actionsOn(job, isStale(state))),
  );
  return h(
    'tbody',
    { 'data-key': name },
    row,
    shape.conflict && wide('trouble conflict', h('p', { class: 'failing' }, shape.conflict)),
    trouble && wide('trouble', h('p', { class: isOver ? 'over' : toneOf(shape) }, ...trouble)),
    shape.parts &&
      wide(
        'parts',
        ...(job.parts ?? shape.parts).map((text) =>
          h('p', { class: 'muted' }, verbatim(capitalised(text))),
        ),
      ),
    shape.waitingTriggers.length > 0 &&
      wide('triggers', h('p', { class: 'muted' }, triggersText(job))),
    expanded && wide('details', ...detailsOf(job, state)),
  );
}

/** Green is for a job whose last run has succeeded. */
function badgeOf({ state, paused, lastRun }: Job): HTMLElement {
  if ((state === 'ok' || state === 'finished') && lastRun?.outcome !== 'succeeded') {
    const idle = state === 'ok' ? 'Not run yet' : STATE_NAMES.finished;
    return h('span', { class: 'badge' }, lastRun ? capitalised(lastRun.outcome) : idle);
  }
  const name = state === 'paused' && !paused ? 'Handler paused' : STATE_NAMES[state];
  return h('span', { class: `badge ${state}` }, name);
}

function toneOf({ problem, state }: Job): string {
  return problem ? 'failing' : state;
}

function triggersText({ waitingTriggers: { length }, running, owner }: Job): string {
  if (length === 0) return 'No trigger waits any more.';
  const subject = length === 1 ? 'A trigger waits' : `${length} triggers wait`;
  if (running) return `${subject} for the run under way.`;
  return owner === undefined ? `${subject} for a member that can run it.` : `${subject} to start.`;
}

function remarksOn({ timeZone, placement, shards, handler }: Job): string {
  const remarks = [
    timeZone,
    placement === 'spread' && 'spread',
    shards && `${shards} shards`,
    handler && 'stored',
  ];
  return remarks.filter(Boolean).join(' · ');
}

function outcomeOf({ outcome, durationMs }: NonNullable<Job['lastRun']>): string {
  return durationMs === undefined ? outcome : `${outcome}, ${duration(durationMs)}`;
}

function troubleLine({ trouble, lastFailure }: Job): Child[] | undefined {
  if (trouble === undefined) return undefined;
  if (!trouble.endsWith(':')) return [capitalised(trouble)];
  return [h('strong', {}, `${capitalised(trouble)} `), verbatim(lastFailure?.error ?? '', 'error')];
}

function actionsOn({ name: job, paused, isHandlerPaused }: Job, disabled: boolean): Child[] {
  const [type, verb] = paused ? (['resume', 'Resume'] as const) : (['pause', 'Pause'] as const);
  return [
    button({ type: 'trigger', job }, { disabled, label: `Run now: ${job}` }, 'Run now'),
    (paused || !isHandlerPaused) &&
      button({ type, job }, { disabled, label: `${verb}: ${job}` }, verb),
  ];
}
