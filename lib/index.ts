export {
  type CronTime,
  MasterCron,
  type MasterCronOptions,
} from './decorators/master-cron.decorator';
export { OnlyOnMaster, type OnlyOnMasterOptions } from './decorators/only-on-master.decorator';
export type { Member } from './group/member';
export { JobsService } from './jobs.service';
export type * from './jobs/job.types';
export type { ConnectionState } from './link/connection-state';
export { LeaderService, type LeaderState } from './leader.service';
export { currentJobRun } from './nest/activity';
export { NotMasterError } from './nest/not-master.error';
export {
  type ZkLeaderAsyncOptions,
  ZkLeaderModule,
  type ZkLeaderOptionsFactory,
} from './zk-leader.module';
export type { AroundRun, LeaderTerm, TlsOptions, ZkLeaderOptions } from './zk-leader.options';
export { MasterInterval, type MasterIntervalOptions } from './decorators/master-interval.decorator';
export { OnJob, type OnJobOptions } from './decorators/on-job.decorator';
export { SingletonTask } from './decorators/singleton-task.decorator';
export { LockService } from './lock.service';
export { type HeldLock, type LockOptions, LockTimeoutError } from './locks/lock.types';
export type { AsJson } from './support/json';
export type * from './tasks/task.types';
export { NonRetryableError, RetryAfterError } from './jobs/retry.errors';
export {
  InvalidRequestError,
  LimitError,
  UnavailableError,
  UnknownJobError,
} from './support/call-errors';
