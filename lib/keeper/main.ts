/** The keeper's process. It lives exactly as long as its app, and hears only from it. */
import { systemClock } from '../support/clock';
import { chooseClient } from '../zookeeper/choose-client';
import { readHolding, writeDeadlines } from './deadline-file';
import { serveApp } from './keeper';
import type { Greeting, ToApp, ToKeeper } from './messages';
import { Outbox } from './outbox';

/**
 * A reply waits at most this long, so that the replies right behind it can go in the same batch.
 */
const REPLY_WAIT_MS = 3;

// A terminal or a supervisor sends these signals to the whole process group. The keeper ignores
// them, since the app decides what they mean.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGUSR1', 'SIGUSR2']) {
  process.on(signal, () => {});
}

const { ZK_KEEPER_DEADLINES: deadlineFile, ZK_KEEPER_BINDING: bindingPath } = process.env;

let callsInFlight = 0;
const outbox = new Outbox<ToApp | Greeting>(
  // With a callback, sending on a closed channel raises no error. The 'disconnect' listener deals
  // with the closed channel.
  (batch) => process.send?.(batch, () => {}),
  (flush) => systemClock.after(REPLY_WAIT_MS, flush),
);

function post(message: ToApp | Greeting): void {
  outbox.post(message, message.type === 'reply' && --callsInFlight > 0);
}

const receive = serveApp({
  chooseClient: (settings) => chooseClient(settings, bindingPath),
  clock: systemClock,
  random: Math.random,
  post,
  share: (deadlines) => deadlineFile && writeDeadlines(Number(deadlineFile), deadlines),
  isAppHolding: () => !deadlineFile || readHolding(Number(deadlineFile)),
  exit: () => process.exit(0),
});
process.on('message', (batch: ToKeeper[]) => {
  for (const message of batch) {
    if (message.type === 'call') callsInFlight++;
    receive(message);
  }
});
process.on('disconnect', () => receive({ type: 'close', died: true }));
post({ type: 'greeting', monoMs: systemClock.monoMs() });
systemClock.hold();
