/** `npm run bench -- [suite ...] [--trials 10]`. Without names it runs every suite. */
import { readdirSync } from 'node:fs';
import { cpus, totalmem } from 'node:os';
import { parseArgs } from 'node:util';
import { startZooKeeper } from '../scripts/zookeeper';
import type { Suite } from './suite';

const SUFFIX = '.bench.js';

async function main(): Promise<void> {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: { trials: { type: 'string', default: '10' } },
  });
  const known = readdirSync(__dirname)
    .filter((file) => file.endsWith(SUFFIX))
    .map((file) => file.slice(0, -SUFFIX.length));
  const unknown = positionals.find((name) => !known.includes(name));
  if (unknown)
    throw new Error(`There is no suite "${unknown}". The suites are ${known.join(', ')}.`);
  const trials = Number(values.trials);
  if (!Number.isInteger(trials) || trials < 1)
    throw new Error('--trials takes a whole number from 1.');

  const server = await startZooKeeper();
  const version = /version: ([\d.]+)/.exec(await server.ask('srvr'))?.[1];
  const machine = `${cpus().length} ${process.arch} cores, ${Math.round(totalmem() / 2 ** 30)} GB`;
  console.log(`${machine}; Node ${process.version}; ZooKeeper ${version}; ${trials} trials`);
  for (const name of positionals.length > 0 ? positionals : known) {
    await (require(`./${name}${SUFFIX}`) as { run: Suite }).run({ server, trials });
  }
}

process.on('SIGINT', () => process.exit(130));
main().then(
  () => process.exit(0),
  (error: unknown) => {
    console.error(error);
    process.exit(1);
  },
);
