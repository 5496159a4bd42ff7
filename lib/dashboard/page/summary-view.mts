/**
 * What is in trouble, and what else should be known. Each sentence links to the jobs or the task
 * that it is about.
 */
import type { Sentence } from '../../status/troubles.js';
import { hashOf, NO_VIEW } from './address.mjs';
import { byId, h, patch } from './dom.mjs';
import { verbatim } from './format.mjs';
import { isState } from './job-row.mjs';
import type { PageState } from './state.mjs';

export function renderSummary({ overview }: PageState): void {
  const { summary = [], notes = [], countedAt } = overview ?? {};
  byId('summary').className = `card wide ${summary.length > 0 ? 'failing' : countedAt ? 'ok' : ''}`;
  const calm = countedAt ? 'Nothing is in trouble.' : 'Counting the stored schedules…';
  patch(
    byId('summary'),
    ...(summary.length > 0 ? summary : [{ text: calm }]).map((each) => lineOf(each)),
    ...notes.map((each) => lineOf(each, 'note')),
  );
}

function lineOf({ text, about }: Sentence, className?: string): HTMLElement {
  const words = verbatim(text);
  return h('p', { class: className }, about ? h('a', { href: addressOf(about) }, words) : words);
}

function addressOf({ kind, name, problem, isOneOfMany }: NonNullable<Sentence['about']>): string {
  const filter = isState(problem) ? problem : undefined;
  if (kind === 'handler') {
    // The schedules of an overdue handler have the state `waiting`, so the `overdue` filter would
    // hide them.
    return hashOf({ ...NO_VIEW, handler: name, filter: filter === 'overdue' ? undefined : filter });
  }
  if (kind === 'job' && isOneOfMany && filter) return hashOf({ ...NO_VIEW, filter });
  return hashOf({ ...NO_VIEW, expanded: new Set([name]) });
}
