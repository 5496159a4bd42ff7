import {
  type DynamicModule,
  Inject,
  Module,
  type OnApplicationShutdown,
  Optional,
} from '@nestjs/common';
import { type MeterProvider, metrics, trace, type TracerProvider } from '@opentelemetry/api';
import * as v from 'valibot';
import { LocalGroup, StatusModule } from '../status/status.module';
import type { Cancel } from '../support/clock';
import { parseOptions } from '../support/validation';
import { measureElection } from './election-metrics';
import { measureJobs } from './job-metrics';
import { measureLocks } from './lock-metrics';
import { measureTasks } from './task-metrics';
import { traceRuns } from './trace-runs';

export interface ZkLeaderMetricsOptions {
  /** Default: the global one, which has to be registered before the app is created. */
  meterProvider?: MeterProvider;
  /** Default: the global one. */
  tracerProvider?: TracerProvider;
}

const SCOPE = 'nestjs-zk-leader';
const PROVIDERS = Symbol('ZkLeaderMetricsModule options');

function provider<T>(method: keyof T & string): v.GenericSchema<unknown, T | undefined> {
  const hasMethod = (value: unknown): boolean =>
    typeof Reflect.get(Object(value) as object, method) === 'function';
  return v.optional(v.custom<T>(hasMethod, `not a provider: it has no ${method}().`));
}

const FIELDS = {
  meterProvider: provider<MeterProvider>('getMeter'),
  tracerProvider: provider<TracerProvider>('getTracer'),
};

/**
 * Reports the election, jobs, tasks and locks through the OpenTelemetry API, with a span for each
 * run.
 *
 * @example
 * imports: [ZkLeaderModule.forRoot(), ZkLeaderMetricsModule.forRoot()]
 */
@Module({ imports: [StatusModule] })
export class ZkLeaderMetricsModule implements OnApplicationShutdown {
  private static readonly measured = new WeakSet<LocalGroup>();
  private readonly stops: Cancel[];

  static forRoot(options: ZkLeaderMetricsOptions = {}): DynamicModule {
    const given = parseOptions('ZkLeaderMetricsModule', FIELDS, options);
    return {
      module: ZkLeaderMetricsModule,
      providers: [{ provide: PROVIDERS, useFactory: () => given }],
    };
  }

  /**
   * Measuring starts in the constructor, since the first term begins before any hook of this module
   * is called.
   * @internal
   */
  constructor(
    group: LocalGroup,
    @Optional() @Inject(PROVIDERS) options: ZkLeaderMetricsOptions = {},
  ) {
    if (ZkLeaderMetricsModule.measured.has(group)) {
      throw new Error(
        'ZkLeaderMetricsModule is imported more than once: each run would count twice.',
      );
    }
    ZkLeaderMetricsModule.measured.add(group);
    const meter = (options.meterProvider ?? metrics).getMeter(SCOPE);
    const tracer = (options.tracerProvider ?? trace).getTracer(SCOPE);
    this.stops = [measureElection, measureJobs, measureTasks, measureLocks].map((measure) =>
      measure(meter, group),
    );
    group.replica.jobs.interceptors.push(traceRuns(tracer, group.settings.name));
  }

  onApplicationShutdown(): void {
    for (const stop of this.stops) stop();
  }
}
