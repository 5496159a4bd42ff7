/** An app with two fixed ports, whose first revision has a run that lasts until SIGURG. */
import { once } from 'node:events';
import { createServer } from 'node:net';
import { Controller, Get, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ScheduleModule } from '@nestjs/schedule';
import { type JobRun, MasterCron, ZkLeaderModule } from 'nestjs-zk-leader';
import { adapter } from './adapter.js';
import { report } from './report.js';

const revision: number = 1;

@Controller()
class Work {
  @Get()
  show(): object {
    return { revision };
  }

  @Get('slow')
  async slow(): Promise<object> {
    const released = once(process, 'SIGURG');
    report('asked');
    await released;
    return { revision };
  }

  @MasterCron('* * * * * *')
  async work({ signal }: JobRun): Promise<void> {
    if (revision > 1) return;
    const released = once(process, 'SIGURG');
    report('working');
    await released;
    report('worked', { isAborted: signal.aborted });
  }
}

@Module({
  imports: [ScheduleModule.forRoot(), ZkLeaderModule.forRoot({ drainTimeoutMs: 600_000 })],
  controllers: [Work],
})
class AppModule {}

async function main(): Promise<void> {
  const app = await NestFactory.create(AppModule, adapter());
  await app.enableShutdownHooks().listen(Number(process.env.PORT), '127.0.0.1');
  // As a microservice has.
  await once(createServer().listen(Number(process.env.OTHER_PORT), '127.0.0.1'), 'listening');
  report('ready', { revision });
}

void main();
