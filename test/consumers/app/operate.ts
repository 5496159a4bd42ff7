/** An app with every optional entry point. */
import { ZkLeaderHealthIndicator, ZkLeaderHealthModule } from 'nestjs-zk-leader/health';
import { LoopbackGuard, ZkLeaderDashboardModule } from 'nestjs-zk-leader/dashboard';
import { ZkLeaderMetricsModule } from 'nestjs-zk-leader/metrics';
import { Controller, Get, Module } from '@nestjs/common';
import { HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { createNoopMeter, metrics } from '@opentelemetry/api';
import { adapter } from './adapter.js';
import { AppModule } from './app.module.js';
import { boot } from './boot.js';
import { report } from './report.js';

metrics.setGlobalMeterProvider({
  getMeter(name) {
    report('meter', { name });
    return createNoopMeter();
  },
});

@Controller()
class HealthController {
  constructor(
    private readonly health: HealthCheckService,
    private readonly zk: ZkLeaderHealthIndicator,
  ) {}

  @Get('health')
  check(): Promise<object> {
    return this.health.check([() => this.zk.checkGroup('group'), () => this.zk.checkJobs('jobs')]);
  }
}

@Module({
  imports: [
    AppModule,
    TerminusModule,
    ZkLeaderHealthModule,
    ZkLeaderMetricsModule.forRoot(),
    ZkLeaderDashboardModule.forRoot({ path: 'status', guard: LoopbackGuard }),
  ],
  controllers: [HealthController],
})
class OperatedModule {}

void boot(OperatedModule, adapter());
