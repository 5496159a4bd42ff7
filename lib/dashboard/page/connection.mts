import type { LastFailure } from '../../work/last-failures.js';
import type { Answer, PageAction, Sent, Update, View } from '../update.js';

/** The server sends something every second. */
const SILENCE_MS = 4000;
/** The first update waits for a reading of the whole group. */
const FIRST_UPDATE_MS = 30_000;
const RETRY_MS = 1000;
/** The server gives up on ZooKeeper after 5 s, and says so. */
const REQUEST_MS = 10_000;
/**
 * A `retryMany` takes longer, since it reads all the schedules and edits each schedule that has
 * failed.
 */
const RETRY_REQUEST_MS = 300_000;

export const SIGNED_OUT = 'Your sign-in has run out. Reload the page to sign in again.';

/** Why the page hears nothing from its replica. */
export type Outage = 'silent' | 'signed out';

export interface Listener {
  update(update: Sent<Update>): void;
  cutOff(outage: Outage): void;
}

/** A route's parameters go in the query as JSON, which can carry any name. */
function urlOf(route: string, query: Record<string, unknown> = {}): URL {
  const url = new URL(`../${route}`, import.meta.url);
  for (const [name, value] of Object.entries(query)) {
    url.searchParams.set(name, JSON.stringify(value));
  }
  return url;
}

/**
 * Keeps a stream open only while the page is visible, since a browser has only six connections to a
 * host. Returns a function that opens the stream again, with the current view.
 */
export function follow(viewOf: () => View, listener: Listener): () => void {
  let source: EventSource | undefined;
  const timers: number[] = [];
  const clearTimers = (): void => timers.splice(0).forEach((timer) => clearTimeout(timer));
  const after = (ms: number, callback: () => void): void => {
    timers.push(window.setTimeout(callback, ms));
  };

  const open = (): void => {
    source?.close();
    clearTimers();
    // A hidden page counts as cut off. So when it is shown again, it does not claim to be live
    // until an update has come.
    if (document.hidden) return listener.cutOff('silent');
    let hasWorked = false;
    const opened = (source = new EventSource(urlOf('updates', { view: viewOf() })));
    after(SILENCE_MS, () => listener.cutOff('silent'));
    after(FIRST_UPDATE_MS, open);
    opened.onmessage = ({ data }: MessageEvent<string>) => {
      clearTimers();
      after(SILENCE_MS, () => {
        listener.cutOff('silent');
        open();
      });
      hasWorked = true;
      listener.update(JSON.parse(data) as Sent<Update>);
    };
    opened.onerror = () => {
      // A stream that worked has ended. Behind a load balancer another replica answers at once.
      if (hasWorked) return open();
      opened.close();
      void findOutage().then((outage) => {
        if (source !== opened) return;
        clearTimers();
        listener.cutOff(outage);
        after(RETRY_MS, open);
      });
    };
  };
  document.addEventListener('visibilitychange', open);
  open();
  return open;
}

export function propose(action: PageAction): Promise<Answer> {
  return post('propose', action, 'No answer from the replica. Nothing was changed.');
}

export function send(action: PageAction): Promise<Answer> {
  return post('act', action, 'No answer: the request may or may not have taken effect.');
}

function post(route: string, action: PageAction, ifSilent: string): Promise<Answer> {
  const headers = { 'X-Zk-Leader-Action': '1' };
  const signal = AbortSignal.timeout(action.type === 'retryMany' ? RETRY_REQUEST_MS : REQUEST_MS);
  const init = { method: 'POST', headers, signal };
  return ask(urlOf(route, { action }), ifSilent, init) as Promise<Answer>;
}

export function fetchFailures(job: string): Promise<Sent<LastFailure>[]> {
  return ask(urlOf('failures', { job }), 'No answer.') as Promise<Sent<LastFailure>[]>;
}

/**
 * An `EventSource` does not say why it has failed. So this fetches the present script, which is
 * behind the same guard, and looks at the status of the response.
 */
async function findOutage(): Promise<Outage> {
  const response = await request(new URL(import.meta.url)).catch(() => undefined);
  const isRefused = response && (wantsSignIn(response) || response.status === 403);
  return isRefused ? 'signed out' : 'silent';
}

/** Rejects with the server's reason. */
async function ask(url: URL, ifSilent: string, init?: RequestInit): Promise<unknown> {
  const response = await request(url, init).catch(() => {
    throw new Error(ifSilent);
  });
  if (response.ok) return response.json();
  // A 403 may only mean that this user can look, but not act.
  if (wantsSignIn(response) || (response.status === 403 && (await findOutage()) === 'signed out')) {
    throw new Error(SIGNED_OUT);
  }
  const body = (await response.json().catch(() => undefined)) as { message?: unknown } | undefined;
  const hasReason = typeof body?.message === 'string';
  throw new Error(hasReason ? String(body.message) : `The server answered ${response.status}.`);
}

/** A guard may redirect to a sign-in page, whose 200 is no success. */
function request(url: URL, init?: RequestInit): Promise<Response> {
  return fetch(url, { signal: AbortSignal.timeout(REQUEST_MS), ...init, redirect: 'manual' });
}

function wantsSignIn({ type, status }: Response): boolean {
  return type === 'opaqueredirect' || status === 401;
}
