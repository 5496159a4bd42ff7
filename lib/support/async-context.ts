import { AsyncResource } from 'node:async_hooks';

/** The context in which the library was loaded, before any request. */
const root = new AsyncResource('ZkLeader');

/** Calls `work` outside every `AsyncLocalStorage` of the caller. */
export function inCleanContext<T>(work: () => T): T {
  // Each call gets its own resource, since an `enterWith` in `work` would write to the shared
  // `root`.
  return root.runInAsyncScope(() => new AsyncResource('ZkLeader').runInAsyncScope(work));
}
