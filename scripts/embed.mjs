// The last step of the library's build: turns the keeper and the status page into text in modules.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildSync } from 'esbuild';

process.chdir(join(import.meta.dirname, '..'));

// A browser hashes a style after it has turned CRLF into LF.
const read = (path) => readFileSync(path, 'utf8').replaceAll('\r\n', '\n');

function writeModule(path, values) {
  const lines = Object.entries(values).map(
    ([name, value]) => `exports.${name} = ${JSON.stringify(value)};\n`,
  );
  writeFileSync(path, lines.join(''));
}

const { outputFiles } = buildSync({
  entryPoints: ['lib/keeper/main.ts'],
  bundle: true,
  platform: 'node',
  target: 'node20',
  // Names stay, for the stack of a keeper that crashes.
  minifyWhitespace: true,
  lineLimit: 120,
  write: false,
});
writeModule('dist/keeper/source.js', { KEEPER_SOURCE: outputFiles[0].text });

const page = 'dist/dashboard/page';
writeModule('dist/dashboard/page-sources.js', {
  HTML: read('assets/dashboard.html'),
  STYLE: read('assets/dashboard.css'),
  SCRIPTS: readdirSync(page)
    .filter((name) => name.endsWith('.mjs'))
    .map((name) => [name, read(join(page, name))]),
});
