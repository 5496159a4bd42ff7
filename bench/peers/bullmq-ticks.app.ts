/** A BullMQ worker with default settings and a job scheduler. It prints the tick of each run. */
import { Queue, Worker } from 'bullmq';
import { tickOf } from './bullmq-tick';

const [port, name] = process.argv.slice(2);
const connection = { host: '127.0.0.1', port: Number(port) };

void new Worker(name!, async (job) => console.log(String(tickOf(job))), {
  connection,
}).waitUntilReady();
void new Queue(name!, { connection }).upsertJobScheduler('job', { pattern: '* * * * * *' });
