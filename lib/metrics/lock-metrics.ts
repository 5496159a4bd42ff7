import type { Meter } from '@opentelemetry/api';
import type { Replica } from '../replica';
import type { LocalGroup } from '../status/status.module';
import type { Cancel } from '../support/clock';
import { ofGroup } from './attributes';
import { type Gauge, observeGauges } from './instruments';

/** These gauges have no attribute for a lock's name, since an app may use any number of names. */
const GAUGES: Gauge<Replica>[] = [
  {
    name: 'zk_leader.lock.holders',
    description: 'Callers on this replica that hold a lock.',
    value: ({ claims }) => claims.all.filter(({ work }) => work?.kind === 'lock').length,
  },
  {
    name: 'zk_leader.lock.waiters',
    description: 'Callers on this replica that wait for a lock.',
    value: ({ locks }) => locks.waitsMs.length,
  },
  {
    name: 'zk_leader.lock.longest_wait_seconds',
    description: 'How long the first of those has waited.',
    value: ({ locks }) => locks.waitsMs.reduce((most, ms) => Math.max(most, ms), 0) / 1000,
  },
];

export function measureLocks(meter: Meter, { replica, settings }: LocalGroup): Cancel {
  return observeGauges(meter, GAUGES, async () => [[replica, ofGroup(settings.name)]]);
}
