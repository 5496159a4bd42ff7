/** A master from a Redis lock: whoever is inside `using`, until its signal is aborted. */
import { once } from 'node:events';
import { RedlockModule, RedlockService } from '@anchan828/nest-redlock';
import { Injectable, type OnModuleDestroy, type OnModuleInit } from '@nestjs/common';
import { Redis } from 'ioredis';
import { address, type Candidate, contend, group } from './nest-contender';

const [durationMs, automaticExtensionThreshold] = process.argv.slice(2, 4).map(Number);
const client = new Redis(`redis://${address}`);

@Injectable()
class LockHolder implements Candidate, OnModuleInit, OnModuleDestroy {
  private readonly closing = new AbortController();
  private held: AbortSignal | undefined;
  private competing: Promise<void> | undefined;

  constructor(private readonly redlock: RedlockService) {}

  get isLeader(): boolean {
    return this.held?.aborted === false;
  }

  inLine(): Promise<unknown> {
    return client.ping();
  }

  onModuleInit(): void {
    this.competing = this.compete();
  }

  async onModuleDestroy(): Promise<void> {
    this.closing.abort();
    await this.competing;
  }

  private async compete(): Promise<void> {
    const hold = async (lost: AbortSignal): Promise<void> => {
      this.held = AbortSignal.any([lost, this.closing.signal]);
      if (!this.held.aborted) await once(this.held, 'abort');
    };
    while (!this.closing.signal.aborted) {
      // It rejects when its retries are used up, and when it has lost the lock.
      await this.redlock
        .using([group], durationMs!, { automaticExtensionThreshold }, hold)
        .catch(() => {});
    }
  }
}

void contend(
  { imports: [RedlockModule.register({ clients: [client] })], providers: [LockHolder] },
  (app) => app.get(LockHolder),
);
