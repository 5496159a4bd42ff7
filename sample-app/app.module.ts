import { Module } from '@nestjs/common';
import { ScheduleModule } from '@nestjs/schedule';
import { ZkLeaderModule } from 'nestjs-zk-leader';
import { PORT, REPLICA_ID } from './address';
import { Billing } from './billing';
import { Ledger } from './ledger';
import { PointController } from './point.controller';

@Module({
  imports: [
    ScheduleModule.forRoot(),
    // The connect string comes from ZK_CONNECT.
    ZkLeaderModule.forRoot({ name: 'sample', id: REPLICA_ID, metadata: { port: PORT } }),
  ],
  controllers: [PointController],
  providers: [Billing, Ledger],
})
export class AppModule {}
