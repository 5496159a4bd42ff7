import type { Clock } from '../support/clock';
import { ZkClient } from './client';
import { closingGroup } from './closed-group';
import type { Connector, Send, SessionTicket } from './protocol';
import { Session, type SessionSettings } from './session';

export interface GroupSession {
  readonly session: Session;
  readonly client: ZkClient;
  readonly send: Send;
}

/** A session, not yet opened, and a client on it for the group whose znodes are under `root`. */
export function groupSession(
  { connector, clock, random }: { connector: Connector; clock: Clock; random: () => number },
  settings: SessionSettings & { readonly root: string },
  resume?: SessionTicket,
): GroupSession {
  const session = new Session(connector, clock, settings, random, resume);
  const send =
    (settings.auth ?? settings.sasl) ? closingGroup(session.send, settings.root) : session.send;
  return { session, client: clientOn(session, send), send };
}

export function clientOn(session: Session, send: Send): ZkClient {
  const client = new ZkClient(send);
  session.on('connected', () => client.setConnected(true));
  session.on('disconnected', () => client.setConnected(false));
  session.on('closed', () => client.setConnected(false));
  session.on('changed', (path) => client.notify(path));
  return client;
}
