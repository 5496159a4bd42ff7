import { startZooKeeper } from '../scripts/zookeeper';
import { soak } from '../test/faults/soak';
import { figure, printTable } from './report';
import { type Suite, withGroup } from './suite';

const HEADER = [
  'renewals',
  'runs',
  'locks',
  'schedules replaced',
  'expired sessions',
  'app heap (MB)',
  'keeper, private (MB)',
  'listeners',
  'app files',
  'keeper files',
  'watches',
  'znodes',
];

/** On a server of its own, whose watches and znodes are all this replica's. */
export const run: Suite = async () => {
  const server = await startZooKeeper();
  const load = { rounds: 5, renewals: 100_000, runs: 100_000, expiries: 200, jobs: 400 };
  const samples = await withGroup(server.connect, {}, (group) => soak(group, server, load));
  server.dispose();
  printTable(
    'Leaks',
    HEADER,
    samples.map((sample) => Object.values<number>(sample).map(figure)),
  );
};
