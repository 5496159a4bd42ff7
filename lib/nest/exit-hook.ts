import type { Replica } from '../replica';
import type { Cancel } from '../support/clock';

/** Enough for the keeper's write. If it is not, the lease lapses by itself. */
const RELEASE_MS = 50;

/** One listener for all apps of the process, since Node warns of more than ten. */
const replicas = new Set<Replica>();

function onExit(): void {
  const holdsSomething = [...replicas].some(
    ({ leadership, claims }) => leadership.isLeader || claims.size > 0,
  );
  for (const { leadership, link } of replicas) {
    leadership.abandon();
    link.announceDeath();
  }
  if (holdsSomething) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, RELEASE_MS);
}

/** In a container the keeper dies with the app, so the app gives it a moment to release first. */
export function releaseOnExit(replica: Replica): Cancel {
  if (replicas.size === 0) process.on('exit', onExit);
  replicas.add(replica);
  return () => {
    replicas.delete(replica);
    if (replicas.size === 0) process.off('exit', onExit);
  };
}
