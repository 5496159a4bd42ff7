// First, for the same reason as in main.ts.
import { ZkLeaderTester, ZkLeaderTestingModule } from 'nestjs-zk-leader/testing';
import { Test } from '@nestjs/testing';
import { AppModule } from './app.module.js';
import { report } from './report.js';

async function main(): Promise<void> {
  const imports = [AppModule, ZkLeaderTestingModule.forRoot()];
  const app = await (await Test.createTestingModule({ imports }).compile()).init();
  report('ticked', { entry: await app.get(ZkLeaderTester).tick('invoices') });
  await app.close();
}

void main();
