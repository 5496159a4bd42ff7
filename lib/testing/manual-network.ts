import { soon } from '../support/clock';
import type { MemoryServer } from '../zookeeper/memory/memory-server';
import { type Connector, ZkError } from '../zookeeper/protocol';

/** The way to the server in memory, which a test can cut. */
export class ManualNetwork {
  isDown = false;
  private readonly sessions = new Set<string>();
  private server: MemoryServer | undefined;

  readonly connectorOf = (server: MemoryServer): Connector => {
    this.server = server;
    return (parameters, events) => {
      if (!this.isDown) {
        const opened: typeof events.opened = (ticket) => {
          this.sessions.add(ticket.id);
          events.opened(ticket);
        };
        return server.connector(parameters, { ...events, opened });
      }
      let isDropped = false;
      soon(() => isDropped || events.ended('broken', 'the tester has disconnected it'));
      return {
        send: ({ path }) => Promise.reject(new ZkError('disconnected', path)),
        drop: () => void (isDropped = true),
        close: async () => !(isDropped = true),
      };
    };
  };

  /** Cuts the network and expires every session, as a long outage would. */
  cut(): void {
    this.isDown = true;
    for (const session of this.sessions) this.server?.expire(session);
    this.sessions.clear();
  }
}
