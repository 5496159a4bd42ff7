/**
 * Ends a session whose own connection was down, or did not confirm the close. Until the session
 * ends, its claims keep every other replica waiting.
 *
 * Invariant: the attempts stop early only when a server says that the session is gone.
 * Assumption: a new connection has no watch and no reply due, so nothing disturbs its close.
 */
import { type Clock, sleep, within } from '../support/clock';
import type {
  Connector,
  ConnectParameters,
  Ending,
  Security,
  ServerAddress,
  SessionTicket,
} from './protocol';

/** Kept short, since a shutdown waits for `endSession` even while ZooKeeper is down. */
const MAX_WAIT_MS = 1000;
const ROUNDS = 3;
const RETRY_MS = 20;

interface EndSettings extends Security {
  readonly servers: readonly ServerAddress[];
  readonly sessionTimeoutMs: number;
}

/**
 * Tries the servers in turn from `firstIndex`. If no server can be told, the session is left to
 * expire.
 */
export async function endSession(
  connector: Connector,
  clock: Clock,
  { servers, sessionTimeoutMs, tls, sasl, auth }: EndSettings,
  resume: SessionTicket,
  firstIndex: number,
): Promise<void> {
  // Between two connections, nothing else may be left to keep the process alive.
  const release = clock.hold();
  const untilMs = clock.monoMs() + MAX_WAIT_MS;
  // A silent server must leave time for another.
  const patienceMs = MAX_WAIT_MS / Math.min(servers.length, 2);
  for (let tries = 0; tries < ROUNDS * servers.length && clock.monoMs() < untilMs; tries++) {
    const server = servers[(firstIndex + tries) % servers.length]!;
    const parameters = { server, sessionTimeoutMs, tls, sasl, auth, resume };
    if (await tryToEnd(connector, clock, parameters, patienceMs)) break;
    await sleep(clock, RETRY_MS);
  }
  release();
}

/** True if the session is gone. */
async function tryToEnd(
  connector: Connector,
  clock: Clock,
  parameters: ConnectParameters,
  patienceMs: number,
): Promise<boolean> {
  let report: (outcome: 'opened' | Ending) => void;
  const answer = new Promise<'opened' | Ending>((resolve) => (report = resolve));
  const connection = connector(parameters, {
    opened: () => report('opened'),
    changed: () => {},
    ended: (cause) => report(cause),
  });
  const outcome = await within(clock, patienceMs, answer);
  if (outcome === 'opened') return connection.close();
  connection.drop();
  return outcome === 'expired';
}
