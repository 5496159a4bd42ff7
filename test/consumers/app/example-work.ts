/** What the README's example is given, so that a test can watch it. */
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Global, Module, type Type } from '@nestjs/common';
import { boot } from './boot.js';
import { report } from './report.js';

let isLong = false;
process.on('SIGURG', () => (isLong = true));

export async function work(scheduledAt: Date): Promise<void> {
  report('start', { tick: scheduledAt.getTime() });
  if (!isLong) return;
  const terminated = once(process, 'SIGTERM');
  report('working');
  await terminated;
  // Work that a teardown which did not wait would overtake.
  await sleep(500);
}

export function bootWithDatabase(app: Type): Promise<void> {
  @Global()
  @Module({})
  class Database {
    onModuleDestroy(): void {
      report('closed');
    }
  }
  @Module({ imports: [Database, app] })
  class Root {}
  return boot(Root);
}
