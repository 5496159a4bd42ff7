/** `npm run chaos -- [--faults 300] [--seed 1] [--out build/chaos.svg]` */
import { writeFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { runChaos } from './chaos';
import { drawTimeline } from './timeline';

async function main() {
  const { values } = parseArgs({
    options: {
      faults: { type: 'string', default: '300' },
      seed: { type: 'string', default: '1' },
      out: { type: 'string', default: 'build/chaos.svg' },
    },
  });
  if (!/^\d+$/.test(values.seed) || !/^[1-9]\d*$/.test(values.faults))
    throw new Error('--seed and --faults take whole numbers.');
  const result = await runChaos(Number(values.seed), Number(values.faults), console.log);
  writeFileSync(values.out, drawTimeline(result));
  writeFileSync(
    `${values.out}.json`,
    JSON.stringify({ events: result.events, faults: result.faults }),
  );
  console.log(result.totals, result.findings);
  console.log(
    `Took ${Math.round(process.uptime())} s. The timeline is in ${values.out}, and the history beside it.`,
  );
  return Object.values(result.findings).flat().length === 0 ? 0 : 1;
}

process.on('SIGINT', () => process.exit(130));
main().then(
  (code) => process.exit(code),
  (error) => {
    console.error(error);
    process.exit(1);
  },
);
