import { HOUR_MS } from '../../support/clock';
import { printable } from '../../support/text';
import { milliseconds } from '../../support/validation';
import { command } from '../command';
import { examine } from '../examination';
import { EXIT } from '../exit';
import { coloured, table } from '../format';

export const doctor = command({
  summary: 'check the servers, latency, session timeout, clock and access',
  details:
    'Checks each server, access to the group, the session timeout and the connections that are\ngranted, the latency of writes against the lease, the clock, and that the master renews.\nRun it where the app runs.',
  flags: {
    'lease-ms': {
      help: "the leaseMs to judge by (default: the master's, or 2000)",
      value: 'ms',
      schema: milliseconds(500, HOUR_MS),
    },
    'session-timeout-ms': {
      help: 'the sessionTimeoutMs to ask for (default: 10000)',
      value: 'ms',
      schema: milliseconds(1000, HOUR_MS),
    },
  },
  async run({ target, flags, output }) {
    const sessionTimeoutMs = flags['session-timeout-ms'] ?? target.sessionTimeoutMs;
    const checks = await examine({ ...target, sessionTimeoutMs }, flags['lease-ms']);
    const failure = checks.find(({ result }) => result === 'failed');
    output.print({ ok: !failure, checks }, () =>
      table(
        checks.map(({ result, check, detail }) => [coloured(result), check, printable(detail)]),
      ),
    );
    return failure ? (failure.exitCode ?? EXIT.failed) : EXIT.ok;
  },
});
