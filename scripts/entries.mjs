// A step of the library's build. There is one build, in CommonJS, so that `import` and `require` give
// the same classes. This gives it ES entry points that import Nest and hand that over.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, posix, sep } from 'node:path';

process.chdir(join(import.meta.dirname, '../dist'));

const REGISTRY = 'support/imported-peers.js';
const CORE = ['@nestjs/common', '@nestjs/core', '@nestjs/schedule'];
const ENTRIES = {
  '.': CORE,
  testing: CORE,
  dashboard: CORE,
  metrics: CORE,
  health: [...CORE, '@nestjs/terminus'],
};

const registryFrom = (folder) => `./${posix.relative(folder.replaceAll(sep, '/'), REGISTRY)}`;

for (const file of readdirSync('.', { recursive: true }).filter((name) => name.endsWith('.js'))) {
  const source = readFileSync(file, 'utf8');
  const changed = source.replaceAll(
    /^(const \w+ =) (require\(("@nestjs\/[a-z]+")\));$/gm,
    `$1 require("${registryFrom(dirname(file))}").IMPORTED[$3] ?? $2;`,
  );
  if (changed !== source) writeFileSync(file, changed);
}

// Jest runs a CommonJS file as soon as it is linked, so this loads it by hand, after the imports.
// A bundler could not follow that, and gets index.mjs.
for (const [folder, peers] of Object.entries(ENTRIES)) {
  const source = readFileSync(join(folder, 'index.js'), 'utf8');
  const names = new Set([...source.matchAll(/exports\.(\w+) =/g)].map(([, name]) => name));
  const lines = [
    "import { createRequire } from 'node:module';",
    ...peers.map((peer, index) => `import * as peer${index} from '${peer}';`),
    'const require = createRequire(import.meta.url);',
    `const { IMPORTED } = require('${registryFrom(folder)}');`,
    ...peers.map((peer, index) => `IMPORTED['${peer}'] = peer${index}.default ?? peer${index};`),
    `export const { ${[...names].join(', ')} } = require('./index.js');`,
  ];
  writeFileSync(join(folder, 'index.node.mjs'), `${lines.join('\n')}\n`);
}
