import { inject, test } from 'vitest';
import { Consumer, NPM_INSTALL } from './support/consumer';
import { NEST_12 } from './support/majors';

test('installed from a git URL, it builds itself, elects a master and runs a job', async () => {
  const consumer = new Consumer(NEST_12, {
    from: inject('gitUrl'),
    manifest: { allowScripts: { zookeeper: true } },
    entries: ['main'],
  });
  await consumer.run(NPM_INSTALL);
  await consumer.compile();
  await consumer.expectFailover('node out/main.js');
});
