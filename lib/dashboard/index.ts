export type { DashboardGuard, ZkLeaderDashboardOptions } from './dashboard.options';
export { LoopbackGuard } from './loopback.guard';
export { ZkLeaderDashboardModule } from './zk-leader-dashboard.module';
