import { once } from 'node:events';
import { LockService, OnJob, SingletonTask } from 'nestjs-zk-leader';
import { until } from '../../scripts/wait';

/** A task whose second partition keeps failing, a handler with shards that fail, and one that runs until it is aborted. */
export function workProvider() {
  class Work {
    @SingletonTask({ name: 'consumer', partitions: 2 })
    async consume(run) {
      if (run.partition.index === 1) throw new Error('no broker');
      await once(run.signal, 'abort');
    }

    @OnJob('parts', { shards: 5 })
    parts({ shard }) {
      if (shard.index % 2 || shard.index === 4)
        throw new Error(shard.index % 2 ? 'odd' : 'the last');
    }

    @OnJob('report')
    async report(run) {
      const aborted = once(run.signal, 'abort');
      await run.checkpoint({ page: 7 });
      await aborted;
    }
  }
  return Work;
}

/** Takes a lock, with one more caller in line. Gives the function that ends both. */
export async function holdLock(app) {
  const locks = app.get(LockService);
  let release;
  const held = locks.withLock('migrations', () => new Promise((resolve) => (release = resolve)));
  const next = locks.withLock('migrations', () => {});
  await until(() => release);
  return () => (release(), Promise.all([held, next]));
}
