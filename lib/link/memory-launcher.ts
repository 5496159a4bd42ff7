import type { LeaseRecord } from '../election/lease-record';
import { layoutOf } from '../group/layout';
import { serveApp } from '../keeper/keeper';
import type { Launcher, ToApp, ToKeeper } from '../keeper/messages';
import { type Clock, type Instant, soon } from '../support/clock';
import { ZkClient } from '../zookeeper/client';
import { MemoryServer } from '../zookeeper/memory/memory-server';
import { ANY_VERSION, type Connector } from '../zookeeper/protocol';
import { encode } from '../zookeeper/record';

/** Runs the keeper in this process, on a ZooKeeper of its own in memory: a group of one. */
export function inMemory(
  clock: Clock,
  root: string,
  connectorOf = (server: MemoryServer): Connector => server.connector,
): { launcher: Launcher; connector: Connector; isInMemory: true } {
  // Tokens are zxids, and the tokens of this boot have to be larger than those of the last boot. So
  // the first zxid is taken from the wall clock.
  const connector = connectorOf(new MemoryServer(clock, Math.floor(clock.wallMs()) * 1000));
  return { launcher: memoryLauncher(connector, clock, root), connector, isInMemory: true };
}

function memoryLauncher(connector: Connector, clock: Clock, root: string): Launcher {
  const ready = seedLease(connector, layoutOf(root).lease);
  return (listener) => {
    const receive = serveApp({
      chooseClient: () => ({ connector, label: 'standalone' }),
      clock,
      random: Math.random,
      post: (message) => soon(() => listener.message(withoutWallClock(message))),
      // This keeper runs in the app's own loop, so it never has a newer deadline than it has sent.
      share: () => {},
      isAppHolding: () => true,
      exit: () => listener.exited('closed'),
    });
    return {
      send: (message) => {
        // Settings that could not reach a child process must fail here too.
        const sent = message.type === 'start' ? structuredClone(message) : message;
        void ready.then(() => receive(withoutLeaps(sent)));
      },
      peek: () => ({}),
      setHolding: () => {},
      kill: () => {},
    };
  };
}

/**
 * Takes the wall clock's limit off each deadline. A suspend stops the in-memory server too, so a
 * wall clock that leaps ahead must not end a term or a claim.
 */
function withoutWallClock(message: ToApp): ToApp {
  const open = (until: Instant): Instant => ({ ...until, wallMs: Infinity });
  if (message.type === 'alive') return { ...message, until: open(message.until) };
  if (message.type !== 'granted') return message;
  return { ...message, term: { ...message.term, until: open(message.term.until) } };
}

/**
 * Hides leaps of the wall clock from the keeper, since they leave no in-memory session in doubt.
 */
function withoutLeaps(message: ToKeeper): ToKeeper {
  return 'epochMs' in message ? { ...message, epochMs: 0 } : message;
}

/**
 * Writes the lease as released. A new in-memory server has had no holder, so the keeper need not
 * wait out an empty lease.
 */
async function seedLease(connector: Connector, path: string): Promise<void> {
  const ignore = (): void => {};
  const connection = connector(
    { server: { host: 'memory', port: 0 }, sessionTimeoutMs: 0 },
    { opened: ignore, changed: ignore, ended: ignore },
  );
  const client = new ZkClient(connection.send);
  await client.ensure(path);
  const { czxid } = (await client.stat(path))!;
  const nobody = { holder: '', id: '', turn: 0, entry: '', leaseMs: 1 };
  const record: LeaseRecord = { ...nobody, czxid, released: 'handover' };
  await client.set(path, encode(record), ANY_VERSION);
  await connection.close();
}
