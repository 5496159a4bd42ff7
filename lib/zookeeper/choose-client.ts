import { diagnosing } from './diagnosis';
import { loadBinding } from './native/binding';
import { nativeConnector } from './native/native-connector';
import type { Connector, Security } from './protocol';
import { Resolver } from './resolver';
import { socketConnector } from './socket/socket-connector';

export interface ClientSettings extends Security {
  readonly client: 'auto' | 'native' | 'socket';
}

export interface Client {
  readonly connector: Connector;
  /** For people, such as "socket client, TLS". */
  readonly label: string;
}

/**
 * Only the keeper may call this, since the native binding can block or crash its process.
 * `bindingPath` is the result of `findBinding`.
 */
export function chooseClient(settings: ClientSettings, bindingPath: string | undefined): Client {
  const { client, tls, sasl, auth } = settings;
  if (client !== 'socket' && !(tls ?? sasl ?? auth)) {
    try {
      const resolver = new Resolver(Math.random);
      const connector = nativeConnector(loadBinding(bindingPath), resolver);
      return { connector: diagnosing(connector, resolver), label: 'native client' };
    } catch (error) {
      if (client === 'native') throw error;
    }
  }
  return socketClient(settings);
}

/** Of the two clients, only the socket client can send the batches of a `Batcher`. */
export function socketClient({ tls, sasl }: Security, options?: { isUnref: boolean }): Client {
  const resolver = new Resolver(Math.random);
  const label = ['socket client', tls && 'TLS', sasl && 'SASL'].filter(Boolean).join(', ');
  return { connector: diagnosing(socketConnector(resolver, options), resolver), label };
}
