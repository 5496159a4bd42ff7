#!/usr/bin/env node
/** The command line. It has a session of its own, never joins the election, and loads no Nest. */
import { systemClock } from '../support/clock';
import { messageOf } from '../support/errors';
import { printable } from '../support/text';
import { parseInvocation } from './arguments';
import { EXIT, exitCodeOf, PROGRAM } from './exit';
import { closeSessions } from './session';

async function main(): Promise<number> {
  try {
    return await parseInvocation(process.argv.slice(2), process.env)();
  } catch (error) {
    console.error(`${PROGRAM}: ${printable(messageOf(error))}`);
    return exitCodeOf(error);
  }
}

async function exit(code: number): Promise<void> {
  process.exitCode = code;
  await closeSessions();
  // The callback comes once all earlier output has been taken, so the exit cannot cut a long output
  // short.
  process.stdout.write('', () => process.exit(code));
}

// A reader such as `head` may stop early. That is no failure, and does not change the verdict of
// `--check`.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  void closeSessions().then(() =>
    process.exit(error.code === 'EPIPE' ? process.exitCode : EXIT.failed),
  );
});
systemClock.hold();
void main().then(exit);
