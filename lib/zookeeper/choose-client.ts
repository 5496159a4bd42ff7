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
 * The native binding can block or crash its process, so this is for the keeper and the command
 * line. `bindingPath` is where `findBinding` found it.
 */
export function chooseClient(
  { client, tls, sasl, auth }: ClientSettings,
  bindingPath: string | undefined,
): Client {
  const resolver = new Resolver(Math.random);
  if (client !== 'socket' && !(tls ?? sasl ?? auth)) {
    try {
      const connector = nativeConnector(loadBinding(bindingPath), resolver);
      return { connector: diagnosing(connector, resolver), label: 'native client' };
    } catch (error) {
      if (client === 'native') throw error;
    }
  }
  const label = ['socket client', tls && 'TLS', sasl && 'SASL'].filter(Boolean).join(', ');
  return { connector: diagnosing(socketConnector(resolver), resolver), label };
}
