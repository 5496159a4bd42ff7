/** Databases that are slow to open, in each place that Nest orders differently, and a long job. */
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Global, Injectable, Module, type Provider } from '@nestjs/common';
import { LeaderService, MasterCron } from 'nestjs-zk-leader';
import { AppModule } from './app.module.js';
import { boot } from './boot.js';
import { EVERY_SECOND } from './jobs.js';
import { report } from './report.js';

function database(place: string): Provider {
  @Injectable()
  class Database {
    constructor(private readonly leader: LeaderService) {}

    /** Takes longer than a tick, on a master, so that a job which could start early would. */
    async onApplicationBootstrap(): Promise<void> {
      await this.leader.awaitLeadership();
      await sleep(1200);
      report('opened', { place });
    }

    onModuleDestroy(): void {
      report('closed', { place });
    }
  }
  return Database;
}

@Injectable()
class LongJob {
  @MasterCron(EVERY_SECOND)
  async work(): Promise<void> {
    const terminated = once(process, 'SIGTERM');
    report('working');
    await terminated;
    await sleep(500);
    report('worked');
  }
}

@Global()
@Module({ providers: [database('global')] })
class GlobalModule {}

@Module({ providers: [database('feature'), LongJob] })
class FeatureModule {}

@Module({ imports: [GlobalModule, AppModule, FeatureModule], providers: [database('root')] })
class RootModule {}

void boot(RootModule);
