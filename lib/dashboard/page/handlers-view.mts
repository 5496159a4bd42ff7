/** Each handler is one row, with the causes of its failures below it. */
import type { Cause } from '../../status/causes.js';
import type { Overview, Sent } from '../update.js';
import { button } from './button.mjs';
import { byId, type Child, h, patch } from './dom.mjs';
import { count, duration, relativeTime, verbatim } from './format.mjs';
import { STATE_NAMES } from './job-row.mjs';
import { type Intent, isStale, type Job, nowMsOf, type PageState } from './state.mjs';

type Handler = NonNullable<Sent<Overview>['handlers']>[number];

/**
 * The schedules of a large group are counted less often. The page shows the age of a count that is
 * older than this.
 */
const FRESH_MS = 5000;

export function renderHandlers(state: PageState): void {
  const { handlers = [], handlerCount = 0, countedAt } = state.overview ?? {};
  const nowMs = nowMsOf(state);
  byId('handlers-card').hidden = handlers.length === 0;
  patch(
    byId('handlers-note'),
    handlerCount > handlers.length && `${count(handlers.length)} of ${count(handlerCount)}. `,
    ...(!countedAt
      ? ['Counting the schedules…']
      : nowMs - Date.parse(countedAt) < FRESH_MS
        ? []
        : ['Counted ', relativeTime(countedAt, nowMs)]),
  );
  patch(byId('handlers'), ...handlers.map((handler) => handlerOf(handler, state)));
}

function actionOf(state: PageState, intent: Intent, verb: string, subject: string): Child {
  const options = { disabled: isStale(state), label: `${verb}: ${subject}` };
  return state.overview?.actions === true && button(intent, options, verb);
}

function handlerOf(report: Handler, state: PageState): HTMLElement {
  const { name: handler, paused, backlog, oldestWaitMs, causes, otherFailures } = report;
  const isCounted = state.overview?.countedAt !== undefined;
  const failed = causes.reduce((sum, cause) => sum + cause.count, otherFailures);
  // A pause must not hide how many are failing.
  const states: Handler['states'] = { ...report.states, failing: report.problems.failing };
  const counts = (Object.keys(STATE_NAMES) as Job['state'][]).map(
    (each) =>
      states[each] !== undefined &&
      button(
        { type: 'list', handler, state: each },
        {
          class: `filter ${each}`,
          label: `${STATE_NAMES[each]} ${count(states[each])} of ${handler}`,
        },
        `${STATE_NAMES[each]} `,
        h('b', {}, count(states[each])),
      ),
  );
  return h(
    'div',
    { class: 'handler', 'data-key': handler },
    h(
      'div',
      { class: 'card-head' },
      button(
        { type: 'list', handler },
        { class: 'link', label: `Schedules of ${handler}` },
        verbatim(handler),
      ),
      (isCounted || report.state !== 'ok') &&
        h('span', { class: `badge ${report.state}` }, STATE_NAMES[report.state]),
      h(
        'div',
        { class: 'counts' },
        ...counts,
        isCounted && report.schedules === 0 && h('span', { class: 'muted' }, 'No schedules'),
        backlog > 0 &&
          h(
            'span',
            { class: 'muted' },
            `Backlog of ${count(backlog)}${oldestWaitMs > 0 ? `, the oldest for ${duration(oldestWaitMs)}` : ''}`,
          ),
      ),
      h(
        'div',
        { class: 'more' },
        failed > 0 && actionOf(state, { type: 'retryMany', handler }, 'Retry all', handler),
        actionOf(
          state,
          { type: paused ? 'resumeHandler' : 'pauseHandler', handler },
          paused ? 'Resume' : 'Pause',
          `handler ${handler}`,
        ),
      ),
    ),
    ...causes.map((cause) => causeOf(handler, cause, state)),
    otherFailures > 0 &&
      h('p', { class: 'cause muted' }, `${count(otherFailures)} more, with other causes.`),
  );
}

function causeOf(
  handler: string,
  { id, count: amount, origin, messages }: Cause,
  state: PageState,
): HTMLElement {
  return h(
    'div',
    { class: 'cause', 'data-key': id },
    h(
      'p',
      {},
      h('strong', {}, `${count(amount)} × `, verbatim(origin)),
      h('code', { class: 'muted' }, ` ${id}`),
      ...messages.map(({ count: share, job, error }) =>
        h(
          'span',
          { class: 'example' },
          share < amount ? `${count(share)} as in "` : 'As in "',
          verbatim(job),
          '": ',
          verbatim(error, 'error'),
        ),
      ),
    ),
    h(
      'div',
      { class: 'more' },
      button(
        { type: 'list', handler, cause: id },
        { label: `Show: cause ${id} of ${handler}` },
        'Show',
      ),
      actionOf(
        state,
        { type: 'retryMany', handler, cause: id },
        'Retry',
        `cause ${id} of ${handler}`,
      ),
    ),
  );
}
