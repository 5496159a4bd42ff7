/** BullMQ's job schedulers in a process of their own. It reports as `test/fixtures/replica.ts` does. */
import { Queue, Worker } from 'bullmq';
import { tickTimer } from '../../test/fixtures/tick-timer';

const { port, copies, periodS, concurrency } = JSON.parse(process.argv[2]!);
const connection = { host: '127.0.0.1', port };
const name = `bench-${process.pid}`;

async function main(): Promise<void> {
  const queue = new Queue(name, { connection });
  const tally = tickTimer(copies, periodS * 1000, (lateMs) => process.send!({ lateMs }));
  // As much history as this library keeps.
  const opts = { removeOnComplete: { count: 20 * copies } };
  const startMs = performance.now();
  await Promise.all(
    Array.from({ length: copies }, (_, index) =>
      queue.upsertJobScheduler(`job-${index}`, { pattern: `*/${periodS} * * * * *` }, { opts }),
    ),
  );
  process.send!({ storingMs: performance.now() - startMs });
  const worker = new Worker(name, async () => {}, { connection, concurrency });
  // It says so once Redis has the outcome.
  worker.on('completed', ({ opts }) => tally(opts.prevMillis));
  await worker.waitUntilReady();
}

process.on('disconnect', () => process.exit());
void main();
