import type { Action } from '../update.js';
import { send } from './connection.mjs';
import { byId, type Child, h, patch } from './dom.mjs';
import { dateTime, verbatim } from './format.mjs';

const NOTICE_MS = 6000;
const DONE = {
  trigger: 'Triggered ',
  pause: 'Paused ',
  resume: 'Resumed ',
  cancel: 'Cancelled ',
  unschedule: 'Removed ',
};

const underWay = new Set<string>();
let noticeTimer: number | undefined;

/** Asks first where a slip cannot be undone, then sends the action and says how it went. */
export async function perform(action: Action, master = ''): Promise<void> {
  const key = JSON.stringify(action);
  if (underWay.has(key)) return;
  underWay.add(key);
  try {
    if (!(await confirmed(action, master))) return;
    notify('pending', 'Waiting for the replica…');
    await send(action);
    if (action.type === 'handover') notify('done', 'Asked the master to hand over.');
    else notify('done', DONE[action.type], verbatim(action.job), '.');
  } catch (error) {
    notify('refused', (error as Error).message);
  } finally {
    underWay.delete(key);
  }
}

async function confirmed(action: Action, master: string): Promise<boolean> {
  if (action.type === 'handover') {
    const effect =
      'The master steps down and goes to the back of the queue. Running jobs finish where they are.';
    return ask('Hand over', effect, `End term ${action.term} of `, verbatim(master), '?');
  }
  const job = verbatim(action.job);
  if (action.type === 'trigger') {
    const effect = 'It runs once on its owner, after any run under way, even while it is paused.';
    if (action.tick === undefined) return ask('Run now', effect, 'Run ', job, ' now?');
    const carriesOn = `It carries on from its checkpoint, with its data. ${effect}`;
    return ask('Run again', carriesOn, 'Run ', job, ` for the tick of ${dateTime(action.tick)}?`);
  }
  if (action.type === 'cancel') {
    const effect =
      'The run is aborted. Its retries, and the ticks and triggers that wait, are dropped.';
    return ask('Cancel the run', effect, 'Cancel the run of ', job, '?');
  }
  if (action.type !== 'unschedule') return true;
  const effect = 'Its data and history go with it. A run under way finishes.';
  return ask('Unschedule', effect, 'Remove the schedule ', job, '?');
}

function ask(verb: string, effect: string, ...question: Child[]): Promise<boolean> {
  const dialog = byId<HTMLDialogElement>('confirm');
  patch(byId('question'), ...question);
  patch(byId('effect'), effect);
  patch(byId('yes'), verb);
  dialog.returnValue = '';
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === 'yes');
  });
}

/** A refusal stays for longer, since it has to be read. */
function notify(kind: 'pending' | 'done' | 'refused', ...text: Child[]): void {
  const notice = byId('notice');
  notice.replaceChildren(h('p', { class: kind }, ...text));
  clearTimeout(noticeTimer);
  const showMs = kind === 'done' ? NOTICE_MS : 3 * NOTICE_MS;
  noticeTimer = window.setTimeout(() => notice.replaceChildren(), showMs);
}
