/** What the guide says of a lock in `onModuleInit` while ZooKeeper is down. */
import { Inject } from '@nestjs/common';
import { LockService, LockTimeoutError } from 'nestjs-zk-leader';
import { inject } from 'vitest';
import { test, until } from '../support/test';

function migrations(options, steps) {
  class Migrations {
    @Inject(LockService) locks;

    async onModuleInit() {
      steps.push('asked');
      await this.locks.withLock('migrations', () => steps.push('migrated'), options);
    }
  }
  return Migrations;
}

test('the boot waits for ZooKeeper, or with waitMs fails', async ({ boot, relay, expect }) => {
  const link = await relay(inject('connect'));
  link.silence();
  const zk = { connect: link.connect };
  const steps = [];
  const patient = boot({ zk, providers: [migrations({}, steps)] }).then(() => steps.push('booted'));
  await until(() => steps.length);

  const hasty = boot({ zk, providers: [migrations({ waitMs: 100 }, [])] });
  await expect(hasty).rejects.toThrow(LockTimeoutError);
  expect(steps).toEqual(['asked']);
  link.heal();
  await patient;
  expect(steps).toEqual(['asked', 'migrated', 'booted']);
});
