/** The Node side of what `contender-process.ts` describes. */
import { createInterface } from 'node:readline';
import { type INestApplicationContext, Module, type ModuleMetadata } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { systemClock } from '#lib/support/clock';

export interface Candidate {
  readonly isLeader: boolean;
  /** Resolves once no dead member is ahead of it. */
  inLine(): Promise<unknown>;
}

export const [address = '', group = '', probeMs] = process.argv.slice(-3);

export async function contend(
  metadata: ModuleMetadata,
  candidateOf: (app: INestApplicationContext) => Candidate,
): Promise<void> {
  @Module(metadata)
  class AppModule {}
  const app = await NestFactory.createApplicationContext(AppModule, { logger: false });
  const candidate = candidateOf(app);

  let hasLed = false;
  setInterval(() => {
    const beforeMs = systemClock.monoMs();
    const { isLeader } = candidate;
    if (isLeader) console.log(`led ${beforeMs} ${systemClock.monoMs()}`);
    else if (hasLed) console.log('lost');
    hasLed = isLeader;
  }, Number(probeMs));

  createInterface(process.stdin)
    .on('line', (command) => {
      if (command === 'throw') throw new Error('uncaught');
      if (command === 'close') return void app.close();
      app.enableShutdownHooks();
      console.log('hooked');
    })
    .on('close', () => process.exit());

  console.log('up');
  await candidate.inLine();
  console.log('ready');
}
