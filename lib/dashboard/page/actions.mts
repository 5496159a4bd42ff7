/**
 * Performs what the buttons ask for. The replica words each question, from the group as it is at
 * the time of the click.
 */
import type { Question } from '../../actions/action.js';
import type { PageAction } from '../update.js';
import { propose, send } from './connection.mjs';
import { byId, h, patch } from './dom.mjs';
import { dateTime, verbatim } from './format.mjs';

const NOTICE_MS = 6000;
/** A notice stays this much longer for each letter, so that a long notice can be read. */
const NOTICE_PER_LETTER_MS = 60;
const NOT_SENT = 'Nothing was sent, because the view has gone stale.';

const dialog = byId<HTMLDialogElement>('confirm');
const choice = byId<HTMLSelectElement>('choice');
const underWay = new Set<string>();
let noticeTimer: number | undefined;
let isArmed = true;

/** A question that was asked of a live view must not be answered on a stale one. */
export function setArmed(isLive: boolean): void {
  isArmed = isLive;
  if (!isLive && dialog.open) dialog.close();
}

/** Asks first if a mistake could not be undone. Then it sends the action, and shows the result. */
export async function perform(wanted: PageAction): Promise<void> {
  const key = JSON.stringify(wanted);
  if (underWay.has(key)) return;
  underWay.add(key);
  try {
    notify('pending', 'Waiting for the replica…');
    const { action, question, text } = await propose(wanted);
    if (!action) return notify('done', text!);
    // The dialog may still be open with the question of an earlier click.
    if (question && dialog.open) return clearNotice();
    const agreed = isArmed && question ? await ask(action, question) : action;
    if (!isArmed) return notify('refused', NOT_SENT);
    if (!agreed) return;
    notify('pending', 'Waiting for the replica…');
    notify('done', (await send(agreed)).text!);
  } catch (error) {
    notify('refused', (error as Error).message);
  } finally {
    underWay.delete(key);
  }
}

/** Gives the action that was agreed to. */
async function ask(
  action: PageAction,
  { verb, text, effect }: Question,
): Promise<PageAction | undefined> {
  const ticks = action.type === 'rerun' && action.ticks!.length > 1 ? action.ticks! : [];
  clearNotice();
  const words = text.map((part) => (typeof part === 'number' ? dateTime(part) : verbatim(part)));
  patch(byId('question'), ...words);
  patch(byId('effect'), effect);
  patch(byId('yes'), verb);
  choice.replaceChildren(
    h('option', { value: ticks.join(' ') }, `These ${ticks.length}, oldest first`),
    ...ticks.map((tick) => h('option', { value: String(tick) }, dateTime(tick))),
  );
  choice.hidden = ticks.length === 0;
  dialog.returnValue = '';
  dialog.showModal();
  await new Promise((resolve) => (dialog.onclose = resolve));
  if (dialog.returnValue !== 'yes') return undefined;
  const isChoice = action.type === 'rerun' && ticks.length > 0;
  return isChoice ? { ...action, ticks: choice.value.split(' ').map(Number) } : action;
}

/** A refusal stays for longer, since it has to be read. */
function notify(kind: 'pending' | 'done' | 'refused', text: string): void {
  clearNotice();
  byId('notice').append(h('p', { class: kind }, verbatim(text)));
  if (kind === 'pending') return;
  const showMs = (kind === 'done' ? 1 : 3) * NOTICE_MS + text.length * NOTICE_PER_LETTER_MS;
  noticeTimer = window.setTimeout(clearNotice, showMs);
}

function clearNotice(): void {
  clearTimeout(noticeTimer);
  byId('notice').replaceChildren();
}
