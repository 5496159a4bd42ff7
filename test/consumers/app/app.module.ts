import { Controller, Get, Module } from '@nestjs/common';
import { ScheduleModule } from '@nestjs/schedule';
import { LeaderService, ZkLeaderModule } from 'nestjs-zk-leader';
import { Jobs } from './jobs.js';

@Controller()
class RoleController {
  constructor(private readonly leader: LeaderService) {}

  @Get('role')
  role(): object {
    return { isLeader: this.leader.isLeader, masterPid: this.leader.leader?.pid };
  }
}

@Module({
  imports: [
    ScheduleModule.forRoot(),
    ZkLeaderModule.forRoot({ standalone: process.env.STANDALONE === 'true' }),
  ],
  controllers: [RoleController],
  providers: [Jobs, { provide: 'alias', useExisting: Jobs }],
})
export class AppModule {}
