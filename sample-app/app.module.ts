import { Module } from '@nestjs/common';
import { ScheduleModule } from '@nestjs/schedule';
import { ZkLeaderModule } from 'nestjs-zk-leader';
import { LoopbackGuard, ZkLeaderDashboardModule } from 'nestjs-zk-leader/dashboard';
import { PORT, REPLICA_ID } from './address';
import { Billing } from './billing';
import { Inbox } from './inbox';
import { Ledger } from './ledger';
import { PointController } from './point.controller';
import { ReportsController } from './reports.controller';

@Module({
  imports: [
    ScheduleModule.forRoot(),
    // The connect string comes from ZK_CONNECT.
    ZkLeaderModule.forRoot({ name: 'sample', id: REPLICA_ID, metadata: { port: PORT } }),
    // The status page, for this machine alone, whichever address the app listens on.
    ZkLeaderDashboardModule.forRoot({ path: 'status', guard: LoopbackGuard, actions: true }),
  ],
  controllers: [PointController, ReportsController],
  providers: [Billing, Inbox, Ledger],
})
export class AppModule {}
