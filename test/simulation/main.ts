/** `npm run simulate -- [--histories 100000] [--from 0] [--workers N]`, or `--seed N` to replay one. */
import { availableParallelism } from 'node:os';
import { parseArgs } from 'node:util';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { setImmediate } from 'node:timers/promises';
import { simulate } from './simulate';

async function work({ from, to, step }) {
  // Errors are everyday here, and a replay has their stacks.
  Error.stackTraceLimit = 0;
  for (let seed = from; seed < to; seed += step) {
    const { error, ...totals } = await simulate(seed);
    parentPort.postMessage({ seed, ...totals, failure: error?.message });
    await setImmediate();
  }
}

async function main() {
  const { values } = parseArgs({
    options: {
      histories: { type: 'string', default: '100000' },
      from: { type: 'string', default: '0' },
      workers: { type: 'string', default: String(availableParallelism()) },
      seed: { type: 'string' },
    },
  });
  for (const [name, value] of Object.entries(values)) {
    if (!/^\d+$/.test(value)) throw new Error(`--${name} takes a whole number, not "${value}".`);
  }
  if (values.seed !== undefined) {
    const { error } = await simulate(Number(values.seed), { print: console.log });
    console.log(error ?? 'No guarantee was broken.');
    process.exitCode = error ? 1 : 0;
    return;
  }

  const [from, count, step] = [values.from, values.histories, values.workers].map(Number);
  const sum = { histories: 0, terms: 0, runs: 0, failures: 0 };
  process.on('exit', () => {
    console.log(`${JSON.stringify(sum)} in ${Math.round(process.uptime())} s`);
    if (sum.failures > 0 || sum.histories < count) process.exitCode = 1;
  });
  for (let index = 0; index < step; index++) {
    const worker = new Worker(__filename, {
      workerData: { from: from + index, to: from + count, step },
    });
    worker.on('message', ({ seed, terms, runs, failure }) => {
      sum.terms += terms;
      sum.runs += runs;
      if (failure) sum.failures++;
      if (failure) console.log(`${failure}. Replay: npm run simulate -- --seed ${seed}`);
      if (++sum.histories % 10_000 === 0) console.log(`${sum.histories} histories`);
    });
  }
}

void (isMainThread ? main() : work(workerData));
