import { UnknownJobError } from '../support/call-errors';
import { hasCode } from '../zookeeper/protocol';

export const PROGRAM = 'nestjs-zk-leader';

export const EXIT = { ok: 0, failed: 1, usage: 2, unreachable: 3, unknown: 4, denied: 5 } as const;

export const EXIT_MEANINGS: Record<keyof typeof EXIT, string> = {
  ok: 'done',
  failed: 'a check failed, or the request was refused',
  usage: 'wrong arguments or settings',
  unreachable: 'ZooKeeper is unreachable',
  unknown: 'no such group or job',
  denied: 'access denied, or TLS or SASL does not fit the server',
};

export class CliError extends Error {
  constructor(
    readonly kind: keyof typeof EXIT,
    message: string,
  ) {
    super(message);
  }
}

export function exitCodeOf(error: unknown): number {
  if (error instanceof CliError) return EXIT[error.kind];
  if (error instanceof UnknownJobError) return EXIT.unknown;
  if (hasCode(error, 'disconnected')) return EXIT.unreachable;
  return hasCode(error, 'no-auth') ? EXIT.denied : EXIT.failed;
}
