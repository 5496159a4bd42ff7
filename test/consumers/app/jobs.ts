import { Injectable } from '@nestjs/common';
import { Cron } from '@nestjs/schedule';
import { type JobRun, MasterCron, OnlyOnMaster } from 'nestjs-zk-leader';
import { report } from './report.js';

export const EVERY_SECOND = '* * * * * *';
const REVISION = 1;

/** A call from Nest's own scheduler would have no `run`. */
function started(job: string, run?: JobRun): void {
  const tick = run?.scheduledAt.getTime();
  report('start', { job, tick, token: run?.fencingToken, revision: REVISION });
}

@Injectable()
export class Jobs {
  @MasterCron(EVERY_SECOND, { name: 'invoices' })
  invoices(run: JobRun): void {
    started('invoices', run);
  }

  @OnlyOnMaster()
  @Cron(EVERY_SECOND)
  gateAbove(run?: JobRun): void {
    started('gateAbove', run);
  }

  @Cron(EVERY_SECOND)
  @OnlyOnMaster()
  gateBelow(run?: JobRun): void {
    started('gateBelow', run);
  }
}
