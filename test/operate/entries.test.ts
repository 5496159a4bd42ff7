import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { ROOT } from '../support/paths';

const node = (...args) => execFileSync(process.execPath, args, { cwd: ROOT, encoding: 'utf8' });

test('the main entry loads none of the tools for operating', () => {
  const loaded = node('-p', 'require("nestjs-zk-leader"); Object.keys(require.cache).join("\\n")');
  expect(loaded).toMatch('leader.service.js');
  expect(loaded).not.toMatch(
    /dist.(status.status|cli|dashboard|health|metrics)\b|terminus|opentelemetry/,
  );
});

test.for([
  ['dashboard', 'ZkLeaderDashboardModule'],
  ['health', 'ZkLeaderHealthIndicator'],
  ['metrics', 'ZkLeaderMetricsModule'],
])('nestjs-zk-leader/%s can be required, and imported before Nest', ([entry, name]) => {
  const path = `"nestjs-zk-leader/${entry}"`;
  expect(node('-p', `require(${path}).${name}.name`)).toBe(`${name}\n`);
  const source = `import { ${name} } from ${path}; import "@nestjs/terminus"; console.log(${name}.name)`;
  expect(node('--input-type=module', '-e', source)).toBe(`${name}\n`);
});
