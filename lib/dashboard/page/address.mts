/**
 * The view is kept in the URL, so that it outlasts a reload, can be shared, and works with the
 * browser's Back button.
 */
import { isState } from './job-row.mjs';
import type { PageState } from './state.mjs';

export type AddressView = Pick<
  PageState,
  'search' | 'handler' | 'cause' | 'filter' | 'page' | 'expanded'
>;

export const NO_VIEW: AddressView = {
  search: '',
  handler: undefined,
  cause: undefined,
  filter: undefined,
  page: 0,
  expanded: new Set(),
};

export function readView(): AddressView {
  const query = new URLSearchParams(location.hash.slice(1));
  const [filter, page] = [query.get('state'), Number(query.get('page'))];
  return {
    search: query.get('find') ?? '',
    handler: query.get('handler') ?? undefined,
    cause: query.get('cause') ?? undefined,
    filter: isState(filter) ? filter : undefined,
    page: Number.isInteger(page) && page > 0 ? page - 1 : 0,
    expanded: new Set(query.getAll('open')),
  };
}

export function hashOf({ search, handler, cause, filter, page, expanded }: AddressView): string {
  const query = new URLSearchParams([...expanded].map((name) => ['open', name]));
  if (search) query.set('find', search);
  if (handler) query.set('handler', handler);
  if (cause) query.set('cause', cause);
  if (filter) query.set('state', filter);
  if (page > 0) query.set('page', String(page + 1));
  return `#${query}`;
}

/**
 * With `new entry`, the browser's Back button returns to the view before. With `same entry`, the
 * view replaces the current entry of the browser's history.
 */
export function writeView(view: AddressView, as: 'new entry' | 'same entry'): void {
  const isNew = as === 'new entry' && hashOf(view) !== hashOf(readView());
  history[isNew ? 'pushState' : 'replaceState'](undefined, '', hashOf(view));
}
