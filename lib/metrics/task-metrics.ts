import type { Meter } from '@opentelemetry/api';
import type { LocalGroup } from '../status/status.module';
import type { TaskReport } from '../status/task-report';
import type { Cancel } from '../support/clock';
import { printable } from '../support/text';
import { ofGroup } from './attributes';
import { type Gauge, observeGauges } from './instruments';

const GAUGES: Gauge<TaskReport>[] = [
  {
    name: 'zk_leader.task.failing_partitions',
    description: 'Partitions that are stuck, or have failed and not stayed up since.',
    value: ({ partitions }) => partitions.filter(({ stuck, failures }) => stuck || failures).length,
  },
  {
    name: 'zk_leader.task.idle_partitions',
    description: 'Partitions that nobody runs, unless the task is paused.',
    value: ({ state, partitions }) =>
      state === 'paused' ? 0 : partitions.filter(({ replica }) => replica === undefined).length,
  },
];

export function measureTasks(meter: Meter, { feed, replica, settings }: LocalGroup): Cancel {
  return observeGauges(meter, GAUGES, async () => {
    const tasks = (await feed.read()).status?.tasks ?? [];
    return tasks
      .filter(({ name }) => replica.tasks.loops.has(name))
      .map((task) => [task, { ...ofGroup(settings.name), 'zk_leader.task': printable(task.name) }]);
  });
}
