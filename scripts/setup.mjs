// Installs and builds whatever a fresh clone lacks. Plain JavaScript: it runs before the compiler is there.
import { execSync } from 'node:child_process';
import { existsSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

process.chdir(join(import.meta.dirname, '..'));

const run = (command) => execSync(command, { stdio: 'inherit' });
const changedAt = (path) => (existsSync(path) ? statSync(path).mtimeMs : 0);
const filesIn = (folder) =>
  readdirSync(folder, { recursive: true }).map((name) => join(folder, name));

if (changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json')) {
  run('npm ci --include=dev');
}

const STAMP = 'build/.built';
const sources = ['lib', 'assets', 'sample-app', 'scripts', 'bench', 'test']
  .flatMap(filesIn)
  .filter((path) => /(?<!\.test)\.\w+$/.test(path));
if (!existsSync('dist') || sources.some((path) => changedAt(path) > changedAt(STAMP))) {
  run('npm run --silent build');
  writeFileSync(STAMP, '');
}

if (!process.argv.includes('--no-server')) {
  const { installZooKeeper } = await import('../build/scripts/zookeeper.js');
  await installZooKeeper();
}
