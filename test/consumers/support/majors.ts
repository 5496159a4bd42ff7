import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../support/paths';

export interface Major {
  readonly type: 'module' | 'commonjs';
  /** Exact versions, where they differ from this repository's lock file. */
  readonly versions: Record<string, string>;
}

export const NEST_12: Major = { type: 'module', versions: {} };

export const NEST_11: Major = {
  type: 'commonjs',
  versions: {
    '@nestjs/cli': '11.0.24',
    '@nestjs/common': '11.2.16',
    '@nestjs/core': '11.2.16',
    '@nestjs/platform-express': '11.2.16',
    '@nestjs/platform-fastify': '11.2.8',
    '@nestjs/schedule': '6.1.3',
    '@nestjs/terminus': '11.1.1',
    '@nestjs/testing': '11.2.16',
    '@types/jest': '30.0.0',
    jest: '30.5.2',
    'ts-jest': '29.4.16',
    'ts-loader': '9.5.4',
    typescript: '5.9.3',
  },
};

const locked = JSON.parse(readFileSync(join(ROOT, 'package-lock.json'), 'utf8')).packages;

export function pin({ versions }: Major, names: string[]): Record<string, string> {
  return Object.fromEntries(
    names.map((name) => [name, versions[name] ?? locked[`node_modules/${name}`].version]),
  );
}
