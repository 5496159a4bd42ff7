/** The keeper's process. It lives exactly as long as its app, and hears only from it. */
import { keepAlive, systemClock } from '../support/clock';
import { chooseClient } from '../zookeeper/choose-client';
import { writeDeadlines } from './deadline-file';
import { serveApp } from './keeper';
import type { Greeting, ToApp } from './messages';

// A terminal or a supervisor sends these to the whole group; the app decides what they mean.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGUSR1', 'SIGUSR2']) {
  process.on(signal, () => {});
}

const { ZK_KEEPER_DEADLINES: deadlineFile, ZK_KEEPER_BINDING: bindingPath } = process.env;

function post(message: ToApp | Greeting): void {
  // With a callback, a closed channel is no error. 'disconnect' deals with it.
  process.send?.(message, () => {});
}

const receive = serveApp({
  chooseClient: (settings) => chooseClient(settings, bindingPath),
  clock: systemClock,
  random: Math.random,
  post,
  share: (deadlines) => deadlineFile && writeDeadlines(Number(deadlineFile), deadlines),
  exit: () => process.exit(0),
});
process.on('message', receive);
process.on('disconnect', () => receive({ type: 'close', died: true }));
post({ type: 'greeting', monoMs: systemClock.monoMs() });
keepAlive();
