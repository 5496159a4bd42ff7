/** A BullMQ worker with default settings, whose job never ends. */
import { Queue, Worker } from 'bullmq';

const [port, name, adds] = process.argv.slice(2);
const connection = { host: '127.0.0.1', port: Number(port) };

void new Worker(name!, () => new Promise(() => console.log('holds')), { connection })
  .waitUntilReady()
  .then(() => console.log('ready'));
if (adds) void new Queue(name!, { connection }).add('job', {}, { attempts: 2 });
