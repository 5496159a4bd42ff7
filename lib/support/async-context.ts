import { AsyncResource } from 'node:async_hooks';

/** The context in which the library was loaded, before any request. */
const root = new AsyncResource('ZkLeader');

/** Calls `work` outside every `AsyncLocalStorage` of the caller. */
export function inCleanContext<T>(work: () => T): T {
  // A resource of its own, since `enterWith` would write to the shared one.
  return root.runInAsyncScope(() => new AsyncResource('ZkLeader').runInAsyncScope(work));
}
