import type { Clock } from '../support/clock';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import { ZkClient } from './client';
import { creatingClosed, GroupCloser } from './closed-group';
import { type Connector, hasCode, hasCredentials, type Send, type SessionTicket } from './protocol';
import { Session, type SessionSettings } from './session';

/** Everything that a session needs from the process that it runs in. */
export interface Network {
  readonly connector: Connector;
  readonly clock: Clock;
  readonly random: () => number;
}

export interface GroupSession {
  readonly session: Session;
  readonly client: ZkClient;
  readonly send: Send;
}

/** A member's session, not yet opened, and a client on it for the group under `root`. */
export function groupSession(
  { connector, clock, random }: Network,
  settings: SessionSettings & { readonly root: string },
  onError: (error: unknown) => void,
  resume?: SessionTicket,
): GroupSession {
  const session = new Session(connector, clock, settings, random, resume);
  const send = hasCredentials(settings)
    ? closingGroup(session, clock, settings.root, onError)
    : session.send;
  return { session, client: clientOn(session, send), send };
}

/**
 * Gives a `Send` that creates the group's znodes closed. A member tries to create the root before
 * any other znode. If the root exists and the group is open, that request also closes the top of
 * the group, and the rest is closed in the background.
 */
function closingGroup(
  session: Session,
  clock: Clock,
  root: string,
  onError: (error: unknown) => void,
): Send {
  const closed = creatingClosed(session.send, root);
  const closer = new GroupCloser(session.send, root);
  const step = (): Promise<NextStep> => closer.closeAll().then(() => undefined);
  const rest = new SerialLoop(clock, step, onError);
  session.on('closed', () => rest.stop());
  return (request) => {
    if (request.op !== 'create' || request.path !== root) return closed(request);
    return closed(request).catch(async (error: unknown) => {
      if (hasCode(error, 'exists') && (await closer.closeTop())) rest.wake();
      throw error;
    });
  };
}

export function clientOn(session: Session, send: Send): ZkClient {
  const client = new ZkClient(send);
  session.on('connected', () => client.setConnected(true));
  session.on('disconnected', () => client.setConnected(false));
  session.on('closed', () => client.setConnected(false));
  session.on('changed', (path, isDeleted) => client.notify(path, isDeleted));
  return client;
}
