import { inject, test } from 'vitest';
import { Consumer, NPM_INSTALL } from './support/consumer';
import { NEWEST } from './support/majors';

test('installed from a git URL, it builds itself, elects a master and runs a job', async () => {
  const consumer = new Consumer(NEWEST, {
    from: inject('gitUrl'),
    entries: ['main'],
  });
  await consumer.run(NPM_INSTALL);
  await consumer.compile();
  await consumer.expectFailover('node out/main.js');
});
