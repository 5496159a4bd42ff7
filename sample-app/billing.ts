import { Injectable, Logger } from '@nestjs/common';
import { Interval } from '@nestjs/schedule';
import { type JobRun, MasterCron, OnlyOnMaster } from 'nestjs-zk-leader';
import { Ledger } from './ledger';

const CUSTOMERS = ['acme', 'globex', 'initech', 'hooli', 'umbrella', 'wonka'];

@Injectable()
export class Billing {
  private readonly logger = new Logger('Sample');

  constructor(private readonly ledger: Ledger) {}

  /** Once a tick, on the master, with a write that a deposed master could not make. */
  @MasterCron('* * * * * *', { name: 'invoices' })
  async sendInvoices({ scheduledAt, fencingToken }: JobRun): Promise<void> {
    await this.ledger.write(fencingToken, `invoiced up to ${scheduledAt.toISOString()}`);
    this.logger.log(`Invoices for ${scheduledAt.toISOString()} sent, with token ${fencingToken}.`);
  }

  /** Each tick in three parts, over the replicas. */
  @MasterCron('*/5 * * * * *', { name: 'statements', shards: 3 })
  buildStatements({ shard = { index: 0, count: 1 } }: JobRun): void {
    const customers = CUSTOMERS.filter((_, index) => index % shard.count === shard.index);
    this.logger.log(`Statements, shard ${shard.index} of ${shard.count}: ${customers.join(', ')}.`);
  }

  /** The timer fires on every replica; the method runs on the master alone. */
  @OnlyOnMaster()
  @Interval(4000)
  pollPayments(): void {
    this.logger.log('Polled for payments.');
  }
}
