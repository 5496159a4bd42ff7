/** The singleton tasks and the locks. Each card shows only if the group has any. */
import type { TaskReport } from '../../status/task-report.js';
import type { Sent } from '../update.js';
import { button } from './button.mjs';
import { byId, type Child, h, patch, tableHead } from './dom.mjs';
import { failuresOf } from './failures.mjs';
import { capitalised, count, duration, relativeTime, verbatim } from './format.mjs';
import { isStale, nowMsOf, type PageState } from './state.mjs';

export function renderTasks(state: PageState): void {
  const { tasks = [], locks = [], lockCount = 0 } = state.overview ?? {};
  byId('tasks-card').hidden = tasks.length === 0;
  patch(byId('tasks'), ...tasks.map((task) => taskOf(task, state)));
  byId('locks-card').hidden = locks.length === 0;
  patch(
    byId('locks-note'),
    lockCount > locks.length &&
      `${count(locks.length)} of ${count(lockCount)}, the longest lines first`,
  );
  const nowMs = nowMsOf(state);
  const rows = locks.map(({ name, holder, askedAt, heldSince, waiting, waiters }) => [
    verbatim(name, 'member'),
    verbatim(holder),
    heldSince
      ? `for ${duration(Math.max(nowMs - Date.parse(heldSince), 1000))}`
      : h('span', {}, 'asked for ', relativeTime(askedAt, nowMs)),
    waiting === 0
      ? 'nobody'
      : verbatim(
          `${count(waiting)}: ${waiters.join(', ')}${waiting > waiters.length ? ', …' : ''}`,
        ),
  ]);
  patch(byId('locks'), tableOf('Locks', ['Lock', 'Holder', 'Held', 'Waiting'], rows));
}

function taskOf(task: Sent<TaskReport>, state: PageState): Child {
  const { name, state: verdict, partitions } = task;
  const isSingleton = task.kind === 'singleton';
  const expanded = state.expanded.has(name);
  const type = verdict === 'paused' ? 'resume' : 'pause';
  const held = partitions.filter(({ replica }) => replica !== undefined);
  const replicas = new Set(held.map(({ replica }) => replica)).size;
  // A partition that is stuck or failing is shown even if the task is not expanded.
  const rows = partitions
    .filter(({ stuck, failures }) => expanded || stuck || failures > 0)
    .map(({ index, replica, startedAt, stuck, failures, error, failedOn }) => [
      isSingleton ? `Partition ${index}` : 'The master',
      verbatim(replica ?? 'nobody'),
      startedAt && relativeTime(startedAt, nowMsOf(state)),
      stuck
        ? 'It was aborted, and has not returned.'
        : error !== undefined &&
          verbatim(
            `${failures} in a row${failedOn === undefined ? '' : `, last on ${failedOn}`}: ${error}`,
            'error',
          ),
    ]);
  const summary = `${held.length} of ${partitions.length} on ${replicas} replica${replicas === 1 ? '' : 's'}`;
  return h(
    'div',
    { class: 'task', 'data-key': name },
    h(
      'div',
      { class: 'card-head' },
      button({ type: 'expand', job: name }, { class: 'name', expanded }, verbatim(name)),
      h('span', { class: `badge ${verdict}` }, capitalised(verdict)),
      h('span', { class: 'muted' }, isSingleton && summary),
      isSingleton &&
        state.overview?.actions === true &&
        button(
          { type, job: name },
          { disabled: isStale(state), label: `${capitalised(type)}: ${name}` },
          capitalised(type),
        ),
      !task.isRunnable &&
        state.overview?.actions === true &&
        button(
          { type: 'prune', job: name },
          { disabled: isStale(state), label: `Prune: ${name}` },
          'Prune',
        ),
    ),
    rows.length > 0 &&
      tableOf(`Partitions of ${name}`, ['Partition', 'Replica', 'Started', 'Failure'], rows),
    ...(expanded ? failuresOf(name) : []),
  );
}

function tableOf(label: string, headers: string[], rows: Child[][]): HTMLElement {
  return h(
    'table',
    { class: 'listing', 'aria-label': label },
    tableHead(headers),
    h(
      'tbody',
      {},
      ...rows.map((cells) =>
        h(
          'tr',
          {},
          ...cells.map((cell, column) => h('td', { 'data-label': headers[column] }, cell)),
        ),
      ),
    ),
  );
}
