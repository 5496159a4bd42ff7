/**
 * A server that rejects a client just hangs up. To learn why, this connector asks for the server's
 * status on a separate socket, with no session and no credentials. Later failures to connect are
 * reported with the answer.
 */
import { sleep, systemClock as clock } from '../support/clock';
import { type Connector, type ConnectParameters, type Ending, formatAddress } from './protocol';
import type { Resolver } from './resolver';
import { dial, refusalOf } from './socket/dial';

type Diagnosis = [cause: Ending, detail: string];

const PROBE_TIMEOUT_MS = 1000;
const PROBE_INTERVAL_MS = 1000;
const MAX_ANSWER_LENGTH = 2000;

export function diagnosing(connector: Connector, resolver: Resolver): Connector {
  const known = new Map<string, { nextProbeAtMs: number; diagnosis?: Diagnosis }>();
  return (parameters, events) => {
    const server = formatAddress(parameters.server);
    let isOpen = false;
    const explain = (): Diagnosis | undefined => {
      const entry = known.get(server) ?? { nextProbeAtMs: 0 };
      known.set(server, entry);
      if (clock.monoMs() >= entry.nextProbeAtMs) {
        entry.nextProbeAtMs = clock.monoMs() + PROBE_INTERVAL_MS;
        void diagnose(parameters, resolver)
          .catch(() => undefined)
          .then((diagnosis) => (entry.diagnosis = diagnosis));
      }
      return entry.diagnosis;
    };
    return connector(parameters, {
      ...events,
      opened: (ticket) => {
        isOpen = true;
        known.delete(server);
        events.opened(ticket);
      },
      ended: (...ending) =>
        events.ended(...((!isOpen && ending[0] === 'broken' && explain()) || ending)),
    });
  };
}

async function diagnose(
  parameters: ConnectParameters,
  resolver: Resolver,
): Promise<Diagnosis | undefined> {
  const { server, tls } = parameters;
  // The native client polls a descriptor for one more turn after closing it. Wait, so that the new
  // socket is not given that descriptor while it is still polled.
  await sleep(clock, 1);
  const address = await resolver.latest(server.host);
  const { text, error, isTls, isHungUp } = await askStatus(parameters, address);
  if (text.includes('READ-ONLY mode')) {
    return ['broken', 'it is read-only, since its ensemble has no quorum. Start the other servers'];
  }
  if (text.includes('not currently serving')) {
    return ['broken', 'it is starting, or its ensemble has no quorum'];
  }
  if (text.startsWith('HTTP/')) {
    return ['refused', 'it is an HTTP server. Connect to the clientPort of ZooKeeper'];
  }
  // A server that hangs up at once may do so before the connection is reported as made.
  const isReset = error?.code === 'EPIPE' || error?.code === 'ECONNRESET';
  if (error?.syscall === 'connect' && !isReset) return ['broken', error.message];
  if (text !== '') return undefined;

  const other = await askStatus({ ...parameters, tls: tls ? undefined : {} }, address);
  if (!tls && other.isTls) return ['refused', 'that port wants TLS. Set "tls" (ZK_TLS)'];
  if (other.text === '' && !other.isTls && !isTls && isHungUp) {
    return [
      'broken',
      'it hangs up without an answer, as a server does to an address that is over its maxClientCnxns',
    ];
  }
  if (!tls || !/zookeeper/i.test(other.text)) return undefined;
  return ['refused', 'that port has no TLS. Connect to its secureClientPort, or unset "tls"'];
}

interface Answer {
  text: string;
  isTls: boolean;
  /** False if the probe timed out, so that the client closed the socket and the server did not. */
  isHungUp: boolean;
  error?: NodeJS.ErrnoException;
}

async function askStatus({ server, tls }: ConnectParameters, address: string): Promise<Answer> {
  const socket = await dial(server, address, tls);
  const answer: Answer = { text: '', isTls: false, isHungUp: true };
  const cancel = clock.after(PROBE_TIMEOUT_MS, () => {
    answer.isHungUp = false;
    socket.destroy();
  });
  socket.on('secureConnect', () => (answer.isTls = true));
  socket.on('error', (error) => {
    answer.error = error;
    answer.isTls ||= refusalOf(error, socket) !== undefined;
  });
  socket.on('data', (chunk: Buffer) => {
    // A TLS alert begins with a control character.
    if (answer.text !== '' || chunk[0]! >= 0x20) answer.text += chunk.toString('latin1');
    if (answer.text.length > MAX_ANSWER_LENGTH) socket.destroy();
  });
  // `srvr` is the only four-letter command that a stock server allows. The line ends are padding,
  // so that a TLS or HTTP server answers too.
  socket.write('srvr\r\n\r\n');
  await new Promise((resolve) => socket.on('close', resolve));
  cancel();
  return answer;
}
