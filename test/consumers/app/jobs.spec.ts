import { Test, type TestingModule } from '@nestjs/testing';
import { LeaderService } from 'nestjs-zk-leader';
import { ZkLeaderTester, ZkLeaderTestingModule } from 'nestjs-zk-leader/testing';
import { AppModule } from './app.module.js';

let app: TestingModule;
afterEach(() => app.close());

it('runs a tick on the master and none on a standby', async () => {
  const imports = [AppModule, ZkLeaderTestingModule.forRoot()];
  app = await (await Test.createTestingModule({ imports }).compile()).init();
  const tester = app.get(ZkLeaderTester);
  expect(await tester.tick('invoices')).toMatchObject({ outcome: 'succeeded' });
  await tester.becomeStandby();
  expect(await tester.tick('invoices')).toBeUndefined();
}, 60_000);

it('elects a master on a real ZooKeeper', async () => {
  app = await (await Test.createTestingModule({ imports: [AppModule] }).compile()).init();
  expect(await app.get(LeaderService).awaitLeadership()).toBe(true);
}, 60_000);
