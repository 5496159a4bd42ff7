/** The only use of keys that `@nestjs/schedule` does not export. Tested on both of its majors. */
const CRON_OPTIONS = 'SCHEDULE_CRON_OPTIONS';
const SCHEDULER_TYPE = 'SCHEDULER_TYPE';

export interface CronDeclaration {
  readonly cronTime: unknown;
  readonly name?: string;
}

/** What `@Cron` was given for this method. From now on Nest's scheduler does not call it. */
export function takeCronDeclaration(method: object): CronDeclaration | undefined {
  const declaration = Reflect.getMetadata(CRON_OPTIONS, method) as CronDeclaration | undefined;
  if (declaration) Reflect.deleteMetadata(SCHEDULER_TYPE, method);
  return declaration;
}
