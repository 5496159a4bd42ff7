import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../support/paths';
import { shell } from './shell';

const peers = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8')).peerDependencies;
const PACKAGES = [
  'common',
  'core',
  'schedule',
  'terminus',
  'testing',
  'platform-express',
  'platform-fastify',
].map((name) => `@nestjs/${name}`);

/** The two ends of the peer ranges, as the registry has them today. */
export async function nestVersions() {
  const [oldest, newest] = [{}, {}];
  for (const name of PACKAGES) {
    const range = peers[name] ?? peers['@nestjs/core'];
    const listed = await shell(
      ROOT,
      `npm view --silent --json "${name}@${range}" version peerDependencies`,
    );
    const versions: string[] = JSON.parse(listed)
      // The first releases of an adapter for Nest 11 asked for Nest 10.
      .filter((release) => release.peerDependencies?.['@nestjs/common'] !== '^10.0.0')
      .map(({ version }) => version)
      .toSorted((a, b) => a.localeCompare(b, 'en', { numeric: true }));
    [oldest[name], newest[name]] = [versions[0], versions.at(-1)];
  }
  return { oldest, newest };
}
