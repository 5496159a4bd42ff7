import type { Type } from '@nestjs/common';
import { type AbstractHttpAdapter, NestFactory } from '@nestjs/core';
import { report } from './report.js';

/** Without an adapter it is an application context. */
export async function boot(module: Type, adapter?: AbstractHttpAdapter): Promise<void> {
  if (!adapter) {
    (await NestFactory.createApplicationContext(module)).enableShutdownHooks();
    return report('ready');
  }
  const app = await NestFactory.create(module, adapter);
  await app.enableShutdownHooks().listen(0, '127.0.0.1');
  report('ready', { url: await app.getUrl() });
}
