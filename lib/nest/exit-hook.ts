import type { Replica } from '../replica';
import { type Cancel, systemClock } from '../support/clock';

/**
 * This is enough for some ten round trips to a distant ensemble. If the keeper needs longer, the
 * sessions expire by themselves.
 */
const MAX_WAIT_MS = 2000;
const POLL_MS = 2;

/** One listener for all apps of the process, since Node warns of more than ten. */
const replicas = new Set<Replica>();

function onExit(): void {
  for (const { leadership, link } of replicas) {
    leadership.abandon();
    link.announceDeath();
  }
  const isClosing = ({ link }: Replica): boolean =>
    link.client.connected && !link.deadlines.isClosed;
  const untilMs = systemClock.monoMs() + MAX_WAIT_MS;
  const neverSet = new Int32Array(new SharedArrayBuffer(4));
  while ([...replicas].some(isClosing) && systemClock.monoMs() < untilMs) {
    Atomics.wait(neverSet, 0, 0, POLL_MS);
  }
}

/**
 * In a container the keeper dies with the app. So an app that exits waits until the keeper has
 * released the lease and ended the sessions.
 */
export function releaseOnExit(replica: Replica): Cancel {
  if (replicas.size === 0) process.on('exit', onExit);
  replicas.add(replica);
  return () => {
    replicas.delete(replica);
    if (replicas.size === 0) process.off('exit', onExit);
  };
}
