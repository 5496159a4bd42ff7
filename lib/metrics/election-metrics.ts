import type { Meter } from '@opentelemetry/api';
import type { Replica } from '../replica';
import type { LocalGroup } from '../status/status.module';
import type { Cancel } from '../support/clock';
import { ofGroup } from './attributes';
import { type Gauge, observeGauges, secondsHistogram } from './instruments';

const GAUGES: Gauge<Replica>[] = [
  {
    name: 'zk_leader.master',
    description: '1 on the master, 0 on a standby.',
    value: ({ leadership }) => Number(leadership.isLeader),
  },
  {
    name: 'zk_leader.has_master',
    description: '1 while this replica knows of a master.',
    value: ({ leadership }) => Number(leadership.leader !== undefined),
  },
  {
    name: 'zk_leader.connected',
    description: '1 while this replica is connected to ZooKeeper.',
    value: ({ link }) => Number(link.connection === 'connected'),
  },
];
const RENEWAL_BUCKETS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5];

export function measureElection(meter: Meter, { replica, settings }: LocalGroup): Cancel {
  const { leadership, link } = replica;
  const attributes = ofGroup(settings.name);

  const changes = meter.createCounter('zk_leader.master.changes', {
    description: 'The terms that this replica has seen begin, after its first.',
  });
  changes.add(0, attributes);
  let newest = 0;
  const follow = (): void => {
    // The higher token counts, since the announced master may still be that of the term before this
    // replica's own.
    const term = Math.max(link.view.master?.token ?? 0, leadership.token ?? 0);
    if (term <= newest) return;
    if (newest > 0) changes.add(1, attributes);
    newest = term;
  };
  leadership.on('change', follow);
  link.on('change', follow);

  const renewals = secondsHistogram(
    meter,
    'zk_leader.lease.renewal_seconds',
    'How long ZooKeeper took to confirm a write of the lease.',
    RENEWAL_BUCKETS,
  );
  link.on('granted', (_, latencyMs) => renewals.record(latencyMs / 1000, attributes));

  return observeGauges(meter, GAUGES, async () => [[replica, attributes]]);
}
