import { join, sep } from 'node:path';

/** The repository, whether this file runs from its source or from `build`. */
export const ROOT = join(
  __dirname,
  __dirname.endsWith(join(sep, 'build', 'test', 'support')) ? '../../..' : '../..',
);
