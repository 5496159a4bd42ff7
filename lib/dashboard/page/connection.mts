import type { Action, Sent, Update } from '../update.js';

/** The server sends something every second. */
const SILENCE_MS = 4000;
/** The first update has every job, which takes a while on a slow link. */
const FIRST_UPDATE_MS = 30_000;
const RETRY_MS = 1000;
/** The server gives up on ZooKeeper after 5 s, and says so. */
const ACTION_MS = 10_000;

export interface Listener {
  update(update: Sent<Update>, isFirst: boolean): void;
  cutOff(): void;
}

function urlOf(route: string): URL {
  return new URL(`../${route}`, import.meta.url);
}

/** Keeps a stream open while the page is visible: a browser has only six connections to a host. */
export function follow(listener: Listener): void {
  let source: EventSource | undefined;
  const timers: number[] = [];
  const clearTimers = (): void => timers.splice(0).forEach((timer) => clearTimeout(timer));
  const after = (ms: number, callback: () => void): void => {
    timers.push(window.setTimeout(callback, ms));
  };

  const open = (): void => {
    source?.close();
    clearTimers();
    // So that it is not live when it comes back, until it has heard again.
    if (document.hidden) return listener.cutOff();
    let isFirst = true;
    source = new EventSource(urlOf('events'));
    after(SILENCE_MS, () => listener.cutOff());
    after(FIRST_UPDATE_MS, open);
    source.onmessage = ({ data }: MessageEvent<string>) => {
      clearTimers();
      after(SILENCE_MS, () => {
        listener.cutOff();
        open();
      });
      listener.update(JSON.parse(data) as Sent<Update>, isFirst);
      isFirst = false;
    };
    source.onerror = () => {
      // A stream that worked has ended. Behind a load balancer another replica answers at once.
      if (!isFirst) return open();
      source?.close();
      clearTimers();
      listener.cutOff();
      after(RETRY_MS, open);
    };
  };
  document.addEventListener('visibilitychange', open);
  open();
}

/** Rejects with the server's reason. */
export async function send(action: Action): Promise<void> {
  const url = urlOf('actions');
  url.searchParams.set('action', JSON.stringify(action));
  const response = await fetch(url, {
    method: 'POST',
    headers: { 'X-Zk-Leader-Action': '1' },
    // A guard may redirect to a sign-in page, whose 200 is no success.
    redirect: 'error',
    signal: AbortSignal.timeout(ACTION_MS),
  }).catch(() => {
    throw new Error('No answer: the request may or may not have taken effect.');
  });
  if (response.ok) return;
  const body = (await response.json().catch(() => undefined)) as { message?: unknown } | undefined;
  const hasReason = typeof body?.message === 'string';
  throw new Error(hasReason ? String(body.message) : `The server answered ${response.status}.`);
}
