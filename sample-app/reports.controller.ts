import { Body, Controller, Delete, Logger, Param, Put, UseFilters } from '@nestjs/common';
import { type JobRun, JobsService, OnJob } from 'nestjs-zk-leader';
import { JobErrorsFilter } from './job-errors.filter';

/** Each tenant's own schedule, made on any replica and kept in ZooKeeper. */
@Controller('reports/:tenant')
@UseFilters(JobErrorsFilter)
export class ReportsController {
  private readonly logger = new Logger('Sample');

  constructor(private readonly jobs: JobsService) {}

  @Put()
  async subscribe(@Param('tenant') tenant: string, @Body('cron') cron: string): Promise<void> {
    await this.jobs.schedule(`report:${tenant}`, { handler: 'report', cron, data: { tenant } });
  }

  @Delete()
  async unsubscribe(@Param('tenant') tenant: string): Promise<void> {
    await this.jobs.unschedule(`report:${tenant}`);
  }

  @OnJob('report')
  send({ data }: JobRun<{ tenant: string }>): void {
    this.logger.log(`Report for ${JSON.stringify(data.tenant)} sent.`);
  }
}
