import { once } from 'node:events';
import { Injectable, Logger, type OnModuleInit } from '@nestjs/common';
import { LockService, SingletonTask, type TaskRun } from 'nestjs-zk-leader';

@Injectable()
export class Inbox implements OnModuleInit {
  private readonly logger = new Logger('Sample');
  private migrated: Promise<void> | undefined;

  constructor(private readonly locks: LockService) {}

  /** One replica at a time. Only the inbox waits for it, so the routes serve without ZooKeeper. */
  onModuleInit(): void {
    this.migrated = this.locks.withLock('migrations', ({ fencingToken }) => {
      this.logger.log(`Migrations checked under the lock, with token ${fencingToken}.`);
    });
    this.migrated.catch((error: Error) => this.logger.error(error.message));
  }

  /** Each partition is on one replica, and moves when that dies. */
  @SingletonTask({ name: 'inbox', partitions: 3 })
  async consume({ partition, signal }: TaskRun): Promise<void> {
    await this.migrated;
    this.logger.log(`Reading partition ${partition.index} of the inbox.`);
    if (!signal.aborted) await once(signal, 'abort');
  }
}
