import { once } from 'node:events';
import { Injectable, Logger, type OnModuleInit } from '@nestjs/common';
import { LockService, SingletonTask, type TaskRun } from 'nestjs-zk-leader';

@Injectable()
export class Inbox implements OnModuleInit {
  private readonly logger = new Logger('Sample');

  constructor(private readonly locks: LockService) {}

  /** Every replica passes through here before it starts work, one at a time. */
  async onModuleInit(): Promise<void> {
    await this.locks.withLock('migrations', ({ fencingToken }) => {
      this.logger.log(`Migrations checked under the lock, with token ${fencingToken}.`);
    });
  }

  /** Each partition is on one replica, and moves when that dies. */
  @SingletonTask({ name: 'inbox', partitions: 3 })
  async consume({ partition, signal }: TaskRun): Promise<void> {
    this.logger.log(`Reading partition ${partition.index} of the inbox.`);
    await once(signal, 'abort');
  }
}
