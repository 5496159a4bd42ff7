/** The view is kept in the address, so that it outlasts a reload and can be shared. */
import { STATE_NAMES } from './job-row.mjs';
import type { Job, PageState } from './state.mjs';

type View = Pick<PageState, 'search' | 'handler' | 'cause' | 'filter' | 'page' | 'expanded'>;

export function readView(): View {
  const query = new URLSearchParams(location.hash.slice(1));
  const [filter, page] = [query.get('state') ?? '', Number(query.get('page'))];
  return {
    search: query.get('find') ?? '',
    handler: query.get('handler') ?? undefined,
    cause: query.get('cause') ?? undefined,
    filter: Object.hasOwn(STATE_NAMES, filter) ? (filter as Job['state']) : undefined,
    page: Number.isInteger(page) && page > 0 ? page - 1 : 0,
    expanded: new Set(query.getAll('open')),
  };
}

export function writeView({ search, handler, cause, filter, page, expanded }: View): void {
  const query = new URLSearchParams([...expanded].map((name) => ['open', name]));
  if (search) query.set('find', search);
  if (handler) query.set('handler', handler);
  if (cause) query.set('cause', cause);
  if (filter) query.set('state', filter);
  if (page > 0) query.set('page', String(page + 1));
  history.replaceState(undefined, '', `#${query}`);
}
