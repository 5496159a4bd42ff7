import { Module } from '@nestjs/common';
import { HealthIndicatorService } from '@nestjs/terminus';
import { StatusModule } from '../status/status.module';
import { ZkLeaderHealthIndicator } from './zk-leader.health';

/**
 * Provides `ZkLeaderHealthIndicator`.
 *
 * @example
 * imports: [TerminusModule, ZkLeaderHealthModule]
 */
@Module({
  imports: [StatusModule],
  providers: [HealthIndicatorService, ZkLeaderHealthIndicator],
  exports: [ZkLeaderHealthIndicator],
})
export class ZkLeaderHealthModule {}
