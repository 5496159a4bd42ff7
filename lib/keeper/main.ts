/** The keeper's process. It lives exactly as long as its app, and hears only from it. */
import { keepAlive, systemClock } from '../support/clock';
import { messageOf } from '../support/errors';
import { nativeConnector } from '../zookeeper/native-connector';
import { writeDeadlines } from './deadline-file';
import { serveApp } from './keeper';
import type { ToApp } from './messages';

// A terminal or a supervisor sends these to the whole group; the app decides what they mean.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGUSR1', 'SIGUSR2']) {
  process.on(signal, () => {});
}

const deadlineFile = Number(process.argv[2]);

function post(message: ToApp): void {
  // With a callback, a closed channel is no error. 'disconnect' deals with it.
  process.send?.(message, () => {});
}

try {
  const receive = serveApp({
    connector: nativeConnector(),
    clock: systemClock,
    random: Math.random,
    post,
    share: (deadlines) => deadlineFile && writeDeadlines(deadlineFile, deadlines),
    exit: () => process.exit(0),
  });
  process.on('message', receive);
  process.on('disconnect', () => receive({ type: 'close', died: true }));
  keepAlive();
} catch (error) {
  post({ type: 'misconfigured', message: messageOf(error) });
}
