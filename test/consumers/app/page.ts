import { Module } from '@nestjs/common';
import { ExpressAdapter } from '@nestjs/platform-express';
import { ZkLeaderDashboardModule } from 'nestjs-zk-leader/dashboard';
import { AppModule } from './app.module.js';
import { boot } from './boot.js';

@Module({
  imports: [AppModule, ZkLeaderDashboardModule.forRoot({ path: 'status', unguarded: true })],
})
class RootModule {}

void boot(RootModule, new ExpressAdapter());
