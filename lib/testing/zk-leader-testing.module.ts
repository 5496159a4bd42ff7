import { type DynamicModule, Module } from '@nestjs/common';
import { type Override, ZkLeaderHooksModule } from '../core.module';
import { OVERRIDE } from '../nest/tokens';
import { choice, milliseconds, parseOptions } from '../support/validation';
import type { AroundRun } from '../zk-leader.options';
import { ManualNetwork } from './manual-network';
import { ManualTime } from './manual-time';
import { ZkLeaderTester } from './zk-leader.tester';

export interface ZkLeaderTestingOptions {
  /** The role at boot. Default: `'master'`, unless the app has `autoJoin: false`. */
  role?: 'master' | 'standby';
  drainTimeoutMs?: number;
  /** Default: the `aroundRun` of the app's own `ZkLeaderModule`. */
  aroundRun?: AroundRun;
}

const FIELDS = { role: choice('master', 'standby'), drainTimeoutMs: milliseconds(0, Infinity) };

/**
 * The real election and job code, on a ZooKeeper in memory, with ticks only when a test asks for
 * them. Import this module in place of `ZkLeaderModule`. If the app imports `ZkLeaderModule` too,
 * this module takes over.
 *
 * @example
 * const app = await Test.createTestingModule({
 *   imports: [AppModule, ZkLeaderTestingModule.forRoot()],
 * }).compile();
 * await app.init();
 * await app.get(ZkLeaderTester).tick('Invoices.send');
 */
@Module({ imports: [ZkLeaderHooksModule] })
export class ZkLeaderTestingModule {
  static forRoot({ aroundRun, ...options }: ZkLeaderTestingOptions = {}): DynamicModule {
    const { role, drainTimeoutMs } = parseOptions('ZkLeaderTestingModule', FIELDS, options);
    const useFactory = (): Override => ({
      options: { standalone: true, autoJoin: role && role === 'master', drainTimeoutMs, aroundRun },
      time: new ManualTime(),
      network: new ManualNetwork(),
    });
    return {
      module: ZkLeaderTestingModule,
      global: true,
      providers: [{ provide: OVERRIDE, useFactory }, ZkLeaderTester],
      exports: [OVERRIDE, ZkLeaderTester],
    };
  }
}
