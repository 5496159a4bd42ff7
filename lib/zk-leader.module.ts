import {
  type ConfigurableModuleAsyncOptions,
  ConfigurableModuleBuilder,
  type DynamicModule,
  Module,
} from '@nestjs/common';
import { ZkLeaderHooksModule } from './core.module';
import { OPTIONS } from './nest/tokens';
import type { ZkLeaderOptions } from './zk-leader.options';

export interface ZkLeaderOptionsFactory {
  createZkLeaderOptions(): ZkLeaderOptions | Promise<ZkLeaderOptions>;
}

export type ZkLeaderAsyncOptions = ConfigurableModuleAsyncOptions<
  ZkLeaderOptions,
  'createZkLeaderOptions'
>;

const { ConfigurableModuleClass } = new ConfigurableModuleBuilder<ZkLeaderOptions>({
  optionsInjectionToken: OPTIONS,
})
  .setFactoryMethodName('createZkLeaderOptions')
  .build();

/**
 * Makes the app a member of a group. It is global: import it once.
 *
 * @example
 * imports: [ScheduleModule.forRoot(), ZkLeaderModule.forRoot({ name: 'billing', connect: 'zk1:2181' })]
 */
@Module({ imports: [ZkLeaderHooksModule] })
export class ZkLeaderModule {
  static forRoot(options: ZkLeaderOptions = {}): DynamicModule {
    // The options come from a factory, so that their secrets are not part of the module's metadata.
    return ZkLeaderModule.forRootAsync({ useFactory: () => options });
  }

  /**
   * @example
   * ZkLeaderModule.forRootAsync({
   *   inject: [ConfigService],
   *   useFactory: (config: ConfigService) => ({ name: 'billing', connect: config.get('ZOOKEEPER') }),
   * })
   */
  static forRootAsync(options: ZkLeaderAsyncOptions): DynamicModule {
    const definition = ConfigurableModuleClass.registerAsync(options);
    return { ...definition, module: ZkLeaderModule, global: true, exports: [OPTIONS] };
  }
}
