/**
 * Results whose work is not over when they are returned: promises, Observables and thenables.
 *
 * Invariant: a lazy result is started only by the code that it was returned to, and as often as
 * that code asks.
 */
import { isPromise } from 'node:util/types';
import {
  defer,
  finalize,
  from,
  fromEvent,
  ignoreElements,
  isObservable,
  lastValueFrom,
  Observable,
  takeUntil,
} from 'rxjs';
import { type Cancel, systemClock } from './clock';

/**
 * Calls `work`, and waits for its result, which is the library's to start. An Observable gives its
 * last value, and is unsubscribed at the abort. `owner.signal` is read only for an Observable,
 * since a run makes its signal on first use.
 */
export async function resultOf<T extends { readonly signal: AbortSignal }>(
  work: (owner: T) => unknown,
  owner: T,
): Promise<unknown> {
  const value = await work(owner);
  if (!isObservable(value)) return value;
  const { signal } = owner;
  if (signal.aborted) return undefined;
  const untilAbort = value.pipe(takeUntil(fromEvent(signal, 'abort')));
  return lastValueFrom(untilAbort, { defaultValue: undefined });
}

/** A call that has returned, and lasts for as long as the work of its result. */
export interface Call {
  /** Calls `work` as a part of this call. */
  inside<T>(work: () => T): T;
  /** Ends the call. It is called once. */
  readonly end: () => void;
  /**
   * Makes a new call that gives `result`. If the new call does not pass, this gives a promise that
   * rejects, or that resolves to undefined if the call is skipped.
   */
  repeat(result: object): unknown;
}

type Method = (...args: unknown[]) => unknown;
type Thenable = { then: Method; catch?: Method; finally?: Method };

/**
 * Makes `call` last until the work of `result` has ended, but leaves it to the caller to start a
 * lazy result. Gives the value to return in place of `result`.
 */
export function followResult(result: unknown, call: Call): unknown {
  if (isObservable(result)) return followObservable(result, call);
  if (isEager(result)) {
    // A new promise, so that a rejection which the caller ignores is still reported as unhandled.
    return result.then((value) => followResult(value, call), endAndThrow(call));
  }
  if (typeof (result as Partial<Thenable> | undefined)?.then === 'function') {
    followThenable(result as Thenable, call);
  } else {
    call.end();
  }
  return result;
}

/**
 * True for a plain promise. A subclass with a `then` of its own may be lazy. The class's name is
 * checked too, since under Jest there are two classes `Promise`.
 */
function isEager(result: unknown): result is Promise<unknown> {
  return (
    isPromise(result) &&
    (result.then === Promise.prototype.then || result.constructor.name === 'Promise')
  );
}

function endAndThrow(call: Call): (error: unknown) => never {
  return (error) => {
    call.end();
    throw error;
  };
}

/**
 * Keeps the call open for one turn of the event loop, in which its lazy result may be started. The
 * wait is short because many results are never started, such as those of a timer's method. Gives a
 * function to call at each start, which is true only for the first start within that turn.
 */
function awaitStart(call: Call): () => boolean {
  let cancel: Cancel | undefined = systemClock.after(0, () => {
    cancel = undefined;
    call.end();
  });
  return () => {
    if (!cancel) return false;
    cancel();
    cancel = undefined;
    return true;
  };
}

function followObservable(source: Observable<unknown>, call: Call): Observable<unknown> {
  const isAwaited = awaitStart(call);
  const followed = defer(() => {
    if (isAwaited()) {
      return new Observable((subscriber) => call.inside(() => source.subscribe(subscriber))).pipe(
        finalize(call.end),
      );
    }
    const next = call.repeat(source);
    return isObservable(next) ? next : from(next as Promise<unknown>).pipe(ignoreElements());
  });
  const subscribe = followed.subscribe.bind(followed);
  // With a proxy, a Subject is still a Subject to the caller. Code that has the same Subject from
  // elsewhere subscribes to it directly, and is not followed.
  return new Proxy(source, {
    get: (target, key, receiver): unknown =>
      key === 'subscribe' ? subscribe : Reflect.get(target, key, receiver),
  });
}

const STARTERS = ['then', 'catch', 'finally'] as const;
/** For each thenable that is being followed, the function that restores its original methods. */
const restorers = new WeakMap<Thenable, () => void>();

/**
 * Replaces the thenable's own methods until its first start. A wrapper would not do, since a query
 * builder's methods return the builder itself.
 */
function followThenable(thenable: Thenable, call: Call): void {
  restorers.get(thenable)?.();
  const isAwaited = awaitStart(call);
  const names = STARTERS.filter((name) => typeof thenable[name] === 'function');
  const own = names.map((name) => [name, Object.getOwnPropertyDescriptor(thenable, name)] as const);
  const restore = (): void => {
    restorers.delete(thenable);
    for (const [name, property] of own) {
      if (property) Reflect.defineProperty(thenable, name, property);
      else Reflect.deleteProperty(thenable, name);
    }
  };
  const start = (name: (typeof STARTERS)[number], args: unknown[]): unknown => {
    restorers.get(thenable)?.();
    if (!isAwaited()) return (call.repeat(thenable) as Thenable)[name]!(...args);
    if (name === 'then') return thenEnding(thenable, call, args);
    return (thenEnding(thenable, call, []) as Thenable)[name]!(...args);
  };
  restorers.set(thenable, restore);
  for (const name of names) {
    const value: Method = (...args) => start(name, args);
    Reflect.defineProperty(thenable, name, { value, configurable: true, writable: true });
  }
}

/**
 * Calls the thenable's `then` only once, both to serve the caller's callbacks and to end `call`.
 */
function thenEnding(thenable: Thenable, call: Call, [onValue, onError]: unknown[]): unknown {
  let hasEnded = false;
  const end = (): void => {
    if (!hasEnded) call.end();
    hasEnded = true;
  };
  const fulfil = (value: unknown): unknown => {
    end();
    return typeof onValue === 'function' ? onValue(value) : value;
  };
  const reject = (error: unknown): unknown => {
    end();
    if (typeof onError === 'function') return onError(error);
    throw error;
  };
  try {
    return call.inside(() => thenable.then(fulfil, reject));
  } catch (error) {
    end();
    throw error;
  }
}
