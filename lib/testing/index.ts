export { asMaster, asStandby } from './fixed-role';
export { ZkLeaderTester } from './zk-leader.tester';
export { ZkLeaderTestingModule, type ZkLeaderTestingOptions } from './zk-leader-testing.module';
