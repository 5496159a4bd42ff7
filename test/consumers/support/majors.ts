import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { inject } from 'vitest';
import { ROOT } from '../../support/paths';

export interface Major {
  readonly type: 'module' | 'commonjs';
  /** Exact versions, where they differ from this repository's lock file. */
  readonly versions: Record<string, string>;
}

const JEST = { '@types/jest': '30.0.0', jest: '30.5.2', 'ts-jest': '29.4.16' };

export const NEWEST: Major = { type: 'module', versions: { ...inject('nest').newest, ...JEST } };

/** With the tools of its time. */
export const OLDEST: Major = {
  type: 'commonjs',
  versions: {
    ...inject('nest').oldest,
    '@nestjs/cli': '11.0.24',
    ...JEST,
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
