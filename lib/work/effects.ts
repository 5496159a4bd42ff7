/** What the command line and the page say that an action has done. */
import { counted, quoted } from '../support/text';
import type { Cancelled } from './job-admin';
import type { Retried } from './retry';

export const RISK_OF_FORCE =
  'lets the next run start although this one may still be working, so the two can overlap';

const SWITCHED = {
  Job: ['is paused. A run under way finishes.', 'is resumed, from its next tick.'],
  Task: ['is paused.', 'is resumed.'],
  Handler: [
    'is paused. Runs under way finish, and its ticks wait.',
    'is resumed. The ticks that have waited run now.',
  ],
};

export function switchText(
  noun: keyof typeof SWITCHED,
  name: string,
  { isPaused, isChanged }: { isPaused: boolean; isChanged: boolean },
): string {
  const unchanged = isPaused ? 'was paused already.' : 'was not paused.';
  return `${noun} ${quoted(name)} ${isChanged ? SWITCHED[noun][isPaused ? 0 : 1] : unchanged}`;
}

export function cancelText(job: string, result: Cancelled): string {
  const effects = {
    cancelled: 'is cancelled.',
    nothing: 'has no run to cancel.',
    stuck: `is still stuck: its run does not heed the abort. Restart the replica that runs it, or cancel it by force. That ${RISK_OF_FORCE}.`,
  };
  return `Job ${quoted(job)} ${effects[result]}`;
}

export function retryText({ count, refused }: Retried): string {
  const effect =
    count === 0 ? 'No tick is to run again.' : `${counted(count, 'tick')} will run again.`;
  if (!refused[0]) return effect;
  const jobs =
    refused.length === 1
      ? 'One job was left out.'
      : `${refused.length} jobs were left out, such as this one.`;
  return `${effect} ${jobs} ${refused[0].reason}`;
}
