import { Global, Logger, Module, type OnModuleDestroy, type OnModuleInit } from '@nestjs/common';
import { DiscoveryModule, DiscoveryService, ModulesContainer } from '@nestjs/core';
import { JobsService } from './jobs.service';
import type { JobClock } from './jobs/time/job-time';
import { LeaderService } from './leader.service';
import { inMemory } from './link/memory-launcher';
import { processLauncher } from './link/process-launcher';
import { LockService } from './lock.service';
import { Gate } from './nest/gate';
import { HookOrder } from './nest/hook-order';
import { JobRegistry } from './nest/job-registry';
import { JobExplorer } from './nest/job.explorer';
import { Lifecycle } from './nest/lifecycle';
import { OPTIONS, OVERRIDE, SETTINGS } from './nest/tokens';
import { resolveSettings, type Settings } from './options';
import { Replica } from './replica';
import { Watchdog } from './status/watchdog';
import { systemClock as clock } from './support/clock';
import { LOG_CONTEXT } from './support/log';
import type { ZkLeaderOptions } from './zk-leader.options';
import { socketClient } from './zookeeper/choose-client';
import type { MemoryServer } from './zookeeper/memory/memory-server';
import type { Connector } from './zookeeper/protocol';

export interface Override {
  readonly options: ZkLeaderOptions;
  readonly time: JobClock;
  readonly network: { readonly connectorOf: (server: MemoryServer) => Connector };
}

const override = { token: OVERRIDE, optional: true };

/** Has the providers, and the `onModuleInit` hook that has to come before every other module's. */
@Global()
@Module({
  imports: [DiscoveryModule],
  providers: [
    {
      provide: SETTINGS,
      inject: [{ token: OPTIONS, optional: true }, override],
      useFactory: (options?: ZkLeaderOptions, test?: Override): Settings =>
        resolveSettings(
          test
            ? {
                ...test.options,
                autoJoin: test.options.autoJoin ?? options?.autoJoin,
                aroundRun: test.options.aroundRun ?? options?.aroundRun,
              }
            : options,
        ),
    },
    {
      provide: Replica,
      inject: [SETTINGS, override],
      useFactory: ({ aroundRun: _aroundRun, ...settings }: Settings, test?: Override): Replica => {
        const { connector } = socketClient(settings, { isUnref: true });
        const links = settings.standalone
          ? inMemory(clock, settings.root, test?.network.connectorOf)
          : { launcher: processLauncher(settings), connector };
        const runtime = { ...links, clock, random: Math.random, jobClock: test?.time };
        return new Replica(settings, runtime, new Logger(LOG_CONTEXT));
      },
    },
    {
      provide: HookOrder,
      inject: [ModulesContainer, DiscoveryService],
      useFactory: (modules: ModulesContainer, discovery: DiscoveryService): HookOrder =>
        new HookOrder(modules, discovery, new Logger(LOG_CONTEXT)),
    },
    {
      provide: Gate,
      inject: [override],
      useFactory: (test?: Override): Gate => new Gate(test !== undefined),
    },
    {
      provide: Watchdog,
      inject: [Replica],
      useFactory: (replica: Replica) => new Watchdog(replica),
    },
    JobExplorer,
    JobRegistry,
    Lifecycle,
    LeaderService,
    JobsService,
    LockService,
  ],
  exports: [LeaderService, JobsService, LockService, Gate, Replica, Lifecycle, HookOrder, SETTINGS],
})
export class ZkLeaderCoreModule implements OnModuleInit {
  constructor(
    modules: ModulesContainer,
    order: HookOrder,
    private readonly lifecycle: Lifecycle,
  ) {
    if ([...modules.values()].filter((module) => module.hasProvider(OPTIONS)).length > 1) {
      throw new Error(
        'ZkLeaderModule: forRoot() is imported more than once. An app is in one group.',
      );
    }
    order.place(ZkLeaderCoreModule, 'first');
  }

  onModuleInit(): Promise<void> {
    return this.lifecycle.init();
  }
}

/**
 * Has the hook that has to come first at shutdown. Nest shuts modules down in reverse order, so
 * this module takes the last place at start-up.
 */
@Module({ imports: [ZkLeaderCoreModule] })
export class ZkLeaderHooksModule implements OnModuleDestroy {
  constructor(
    order: HookOrder,
    private readonly lifecycle: Lifecycle,
  ) {
    order.place(ZkLeaderHooksModule, 'last');
  }

  onModuleDestroy(): Promise<void> {
    return this.lifecycle.close();
  }
}
