/** The only use of names that `@nestjs/schedule` does not export. Each is checked at boot. */
import type { DiscoveryService, ModuleRef } from '@nestjs/core';
import { Cron, Interval, ScheduleModule, type ScheduleModuleOptions } from '@nestjs/schedule';

const CRON_OPTIONS = 'SCHEDULE_CRON_OPTIONS';
const SCHEDULER_TYPE = 'SCHEDULER_TYPE';
const SCHEDULER_NAME = 'SCHEDULER_NAME';
const CRON_TYPE = 1;
const INTERVAL_TYPE = 3;
const MODULE_OPTIONS = 'SCHEDULE_MODULE_OPTIONS';

export interface CronDeclaration {
  /** Default: a job. */
  readonly kind?: 'job' | 'handler' | 'task';
  readonly cronTime?: unknown;
  readonly name?: string;
}

/**
 * Gives what `@Cron` was given for this method, and stops Nest's scheduler from calling the method.
 */
export function takeCronDeclaration(method: object): CronDeclaration | undefined {
  if (Reflect.getMetadata(SCHEDULER_TYPE, method) === CRON_TYPE) {
    Reflect.defineMetadata(SCHEDULER_TYPE, undefined, method);
  }
  return Reflect.getMetadata(CRON_OPTIONS, method) as CronDeclaration | undefined;
}

/**
 * Makes monitors such as Sentry report the method's errors. They wrap the methods that the
 * scheduler's decorators are given, so this applies `@Interval` and then hides the method from the
 * scheduler.
 */
export const monitored: MethodDecorator = (prototype, key, descriptor) => {
  Interval(0)(prototype, key, descriptor);
  Reflect.defineMetadata(SCHEDULER_TYPE, undefined, descriptor.value as object);
};

export type WrapScheduled = <Run>(
  method: (run: Run) => unknown,
  instance: object,
) => (run: Run) => Promise<void>;

/**
 * Sets the metadata that monitors read from a scheduled method. Nest's own decorators are not used
 * for this, since Sentry would then wrap the method a second time.
 */
export function markScheduled<T extends object>(
  method: T,
  kind: 'cron' | 'interval',
  name: string,
): T {
  Reflect.defineMetadata(SCHEDULER_TYPE, kind === 'cron' ? CRON_TYPE : INTERVAL_TYPE, method);
  Reflect.defineMetadata(SCHEDULER_NAME, name, method);
  return method;
}

/**
 * Gives the function with which Nest's scheduler wraps each method, including what monitors have
 * added to it, but with its logging of errors turned off. Gives undefined in an app without
 * `ScheduleModule`.
 */
export function wrappingOf(discovery: DiscoveryService): WrapScheduled | undefined {
  type Explorer = { wrapFunctionInTryCatchBlocks?: WrapScheduled };
  const providers = discovery.getProviders({ include: [ScheduleModule] });
  if (providers.length === 0) return undefined;
  const explorer = providers
    .map(({ instance }) => instance as Explorer | undefined)
    .find((instance) => instance?.wrapFunctionInTryCatchBlocks);
  if (!explorer) throw unsupported('how scheduled methods are wrapped');
  // The method is taken from the prototype, since a monitor's proxy may bind the methods of the
  // instance to that instance, which would bypass the quiet logger.
  const prototype = Reflect.getPrototypeOf(explorer) as Required<Explorer>;
  const quiet = Object.create(explorer, { logger: { value: { error: (): void => {} } } }) as object;
  return (method, instance) =>
    prototype.wrapFunctionInTryCatchBlocks.call(quiet, method as never, instance) as never;
}

/**
 * Throws if `@Cron` does not leave the metadata that this file expects, since its jobs would then
 * run without a claim.
 */
export function checkCronMetadata(): void {
  const cronTime = '0 0 1 1 *';
  const descriptor = { value: (): void => {} };
  Cron(cronTime)({}, 'probe', descriptor);
  const type: unknown = Reflect.getMetadata(SCHEDULER_TYPE, descriptor.value);
  if (type !== CRON_TYPE || takeCronDeclaration(descriptor.value)?.cronTime !== cronTime) {
    throw unsupported('what @Cron() declares');
  }
}

export function isSwitchedOn(moduleRef: ModuleRef, kind: 'cronJobs' | 'intervals'): boolean {
  try {
    const options = moduleRef.get<ScheduleModuleOptions>(MODULE_OPTIONS, { strict: false });
    if (kind in options) return Boolean(options[kind]);
  } catch {
    // This version of `@nestjs/schedule` does not provide its options under that token.
  }
  throw unsupported('the options of ScheduleModule');
}

function unsupported(what: string): Error {
  return new Error(
    `ZkLeaderModule cannot read ${what} in this version of @nestjs/schedule. Upgrade nestjs-zk-leader, or go back to the version that you had.`,
  );
}
