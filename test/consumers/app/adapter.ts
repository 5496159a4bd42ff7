import type { AbstractHttpAdapter } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';

export function adapter(): AbstractHttpAdapter {
  return process.env.PLATFORM === 'Fastify' ? new FastifyAdapter() : new ExpressAdapter();
}
