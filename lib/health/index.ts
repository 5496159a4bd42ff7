export {
  type GroupCheckOptions,
  type JobsCheckOptions,
  ZkLeaderHealthIndicator,
} from './zk-leader.health';
export { ZkLeaderHealthModule } from './zk-leader-health.module';
