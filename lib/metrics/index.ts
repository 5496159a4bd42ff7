export { ZkLeaderMetricsModule, type ZkLeaderMetricsOptions } from './zk-leader-metrics.module';
