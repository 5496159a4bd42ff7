/** Failures are grouped by what was thrown where, whatever their messages say. No I/O. */
import { createHash } from 'node:crypto';
import { Memo } from '../../support/memo';
import type { Entry } from './records';

const ids = new Memo<string, string>(1000);

/** Whether the tick was left undone, and not by anyone's choice. */
export function hasGoneWrong({ outcome }: Entry): boolean {
  return outcome === 'failed' || outcome === 'interrupted' || outcome === 'missed';
}

/** In words, for an entry that has gone wrong. */
export function causeOf({ outcome, origin }: Entry): string {
  return origin ?? outcome;
}

export function causeIdOf(entry: Entry): string {
  return ids.get(causeOf(entry), (cause) =>
    createHash('sha256').update(cause).digest('hex').slice(0, 7),
  );
}
