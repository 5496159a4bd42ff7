import type { Action, Row } from '../update.js';
import { fetchTicks, send } from './connection.mjs';
import { byId, type Child, h, patch } from './dom.mjs';
import { count, dateTime, verbatim } from './format.mjs';

const NOTICE_MS = 6000;
const RUNS_ONCE = 'It runs once on its owner, after any run under way, even while it is paused.';
const CARRIES_ON = `It carries on from its checkpoint, with its data. ${RUNS_ONCE}`;

type Request = (Action & { readonly count?: number }) | ({ readonly type: 'rerun row' } & Row);

interface Question {
  readonly verb: string;
  readonly text: Child[];
  readonly effect: string;
  readonly options?: HTMLElement[];
}

const underWay = new Set<string>();
let noticeTimer: number | undefined;

/** Asks first where a slip cannot be undone, then sends the action and says how it went. */
export async function perform(request: Request, master = ''): Promise<void> {
  const key = JSON.stringify(request);
  if (underWay.has(key)) return;
  underWay.add(key);
  try {
    const action =
      request.type === 'rerun row' ? await pickTicks(request) : await confirmed(request, master);
    if (!action) return;
    notify('pending', 'Waiting for the replica…');
    notify('done', await send(action));
  } catch (error) {
    notify('refused', (error as Error).message);
  } finally {
    underWay.delete(key);
  }
}

async function confirmed(
  action: Action & { readonly count?: number },
  master: string,
): Promise<Action | undefined> {
  const question = questionOn(action, master);
  return !question || (await ask(question)) ? action : undefined;
}

function questionOn(
  action: Action & { readonly count?: number },
  master: string,
): Question | undefined {
  const name = verbatim(
    'job' in action ? action.job : 'handler' in action ? action.handler : master,
  );
  const schedules =
    action.count === undefined
      ? 'the schedules'
      : `${count(action.count)} schedule${action.count === 1 ? '' : 's'}`;
  switch (action.type) {
    case 'handover':
      return {
        verb: 'Hand over',
        text: [`End term ${action.term} of `, name, '?'],
        effect:
          'The master steps down and goes to the back of the queue. Running jobs finish where they are.',
      };
    case 'trigger':
      return { verb: 'Run now', text: ['Run ', name, ' now?'], effect: RUNS_ONCE };
    case 'rerun':
      return {
        verb: 'Run again',
        text: ['Run ', name, ` for the tick of ${dateTime(action.ticks[0]!)}?`],
        effect: CARRIES_ON,
      };
    case 'cancel':
      return action.force
        ? {
            verb: 'Cancel by force',
            text: ['Give up on the stuck run of ', name, '?'],
            effect:
              'It does not heed its abort, and may still be working. The next run can then start beside it, and do the same work. Restarting its replica is safer.',
          }
        : {
            verb: 'Cancel the run',
            text: ['Cancel the run of ', name, '?'],
            effect:
              'The run is aborted. Its retries, and the ticks and triggers that wait, are dropped.',
          };
    case 'unschedule':
      return {
        verb: 'Unschedule',
        text: ['Remove the schedule ', name, '?'],
        effect: 'Its data and history go with it. A run under way finishes.',
      };
    case 'retry':
      return {
        verb: 'Retry',
        text: [`Retry ${schedules} of `, name, '?'],
        effect:
          "The last tick of each runs once more, within the handler's concurrency, even while it is paused.",
      };
    case 'pause handler':
      return {
        verb: 'Pause',
        text: [`Pause ${schedules} of `, name, '?'],
        effect: 'Runs under way finish. Ticks wait, and run after the resume.',
      };
    case 'resume handler':
      return {
        verb: 'Resume',
        text: [`Resume ${schedules} of `, name, '?'],
        effect: 'The ticks that have waited run now.',
      };
    default:
      return undefined;
  }
}

async function pickTicks(row: Row): Promise<Action | undefined> {
  const { job } = row;
  const ticks = await fetchTicks(row);
  if (ticks.length === 0) throw new Error('These ticks wait or run already, or have succeeded.');
  const all = ticks.at(-1) === row.lastTick ? `All ${ticks.length}` : `The first ${ticks.length}`;
  const options = [
    h('option', { value: ticks.join(' ') }, `${all}, oldest first`),
    ...ticks.map((tick) => h('option', { value: String(tick) }, dateTime(tick))),
  ];
  const text = ['Which ticks of ', verbatim(job), ' should run?'];
  if (!(await ask({ verb: 'Run again', text, effect: CARRIES_ON, options }))) return undefined;
  return {
    type: 'rerun',
    job,
    ticks: byId<HTMLSelectElement>('choice').value.split(' ').map(Number),
  };
}

function ask({ verb, text, effect, options = [] }: Question): Promise<boolean> {
  const dialog = byId<HTMLDialogElement>('confirm');
  patch(byId('question'), ...text);
  patch(byId('effect'), effect);
  patch(byId('yes'), verb);
  byId('choice').replaceChildren(...options);
  byId('choice').hidden = options.length === 0;
  dialog.returnValue = '';
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === 'yes');
  });
}

/** A refusal stays for longer, since it has to be read. */
function notify(kind: 'pending' | 'done' | 'refused', text: string): void {
  const notice = byId('notice');
  notice.replaceChildren(h('p', { class: kind }, verbatim(text)));
  clearTimeout(noticeTimer);
  if (kind === 'pending') return;
  const showMs = kind === 'done' ? NOTICE_MS : 3 * NOTICE_MS;
  noticeTimer = window.setTimeout(() => notice.replaceChildren(), showMs);
}
