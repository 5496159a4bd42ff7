import {
  Global,
  Logger,
  Module,
  type OnApplicationBootstrap,
  type OnModuleDestroy,
  type OnModuleInit,
} from '@nestjs/common';
import { DiscoveryModule, ModulesContainer } from '@nestjs/core';
import { JobExplorer } from '../decorators/job.explorer';
import { JobsService } from '../jobs.service';
import type { JobTime } from '../jobs/job-time';
import { memoryLauncher } from '../keeper/memory-launcher';
import { processLauncher } from '../keeper/process-launcher';
import { LeaderService } from '../leader.service';
import { resolveSettings, type Settings } from '../options';
import { Replica } from '../replica';
import { systemClock as clock } from '../support/clock';
import type { ZkLeaderOptions } from '../zk-leader.options';
import { CronMirror, TIMER_BOARD } from './cron-mirror';
import { Gate } from './gate';
import { placeHooks } from './hook-order';
import { Lifecycle } from './lifecycle';
import { OPTIONS, OVERRIDE, SETTINGS } from './tokens';

export interface Override {
  readonly options: ZkLeaderOptions;
  readonly time: JobTime;
}

const override = { token: OVERRIDE, optional: true };

/** The providers, and the hook that has to come first. */
@Global()
@Module({
  imports: [DiscoveryModule],
  providers: [
    {
      provide: SETTINGS,
      inject: [{ token: OPTIONS, optional: true }, override],
      useFactory: (options?: ZkLeaderOptions, test?: Override): Settings =>
        resolveSettings(test?.options ?? options),
    },
    {
      provide: Replica,
      inject: [SETTINGS, override],
      useFactory: (settings: Settings, test?: Override): Replica => {
        const launcher = settings.standalone
          ? memoryLauncher(clock, settings.root)
          : processLauncher;
        return new Replica(settings, { launcher, clock, time: test?.time }, new Logger('ZkLeader'));
      },
    },
    { provide: TIMER_BOARD, useFactory: (): object => Object.create({}) as object },
    Gate,
    JobExplorer,
    CronMirror,
    Lifecycle,
    LeaderService,
    JobsService,
  ],
  exports: [LeaderService, JobsService, Gate, Replica, Lifecycle, SETTINGS],
})
export class ZkLeaderCoreModule implements OnModuleInit {
  constructor(
    modules: ModulesContainer,
    private readonly lifecycle: Lifecycle,
  ) {
    if ([...modules.values()].filter((module) => module.hasProvider(OPTIONS)).length > 1) {
      throw new Error(
        'ZkLeaderModule: forRoot() is imported more than once. An app is in one group.',
      );
    }
    placeHooks(modules, ZkLeaderCoreModule, 'first');
  }

  onModuleInit(): Promise<void> {
    return this.lifecycle.init();
  }
}

/** The hooks that have to come last at start-up, and so first at shutdown. */
@Module({ imports: [ZkLeaderCoreModule] })
export class ZkLeaderHooksModule implements OnApplicationBootstrap, OnModuleDestroy {
  constructor(
    modules: ModulesContainer,
    private readonly lifecycle: Lifecycle,
  ) {
    placeHooks(modules, ZkLeaderHooksModule, 'last');
  }

  onApplicationBootstrap(): void {
    this.lifecycle.bootstrap();
  }

  onModuleDestroy(): Promise<void> {
    return this.lifecycle.close();
  }
}
