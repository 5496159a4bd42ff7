import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { hasCommand, installSystemPackages } from '../../scripts/system-packages';
import { until } from '../../scripts/wait';
import { freePort } from '../../scripts/zookeeper';

export async function installPrometheus() {
  if (hasCommand('prometheus') && hasCommand('promtool')) return;
  await installSystemPackages(
    { apt: ['prometheus'], brew: ['prometheus'] },
    'Put prometheus and promtool on PATH.',
  );
}

/** Runs `promtool test rules`, which throws unless the tests pass. */
export function testRules(rules: string, tests: object[]) {
  const cwd = mkdtempSync(join(tmpdir(), 'promtool-'));
  writeFileSync(join(cwd, 'rules.yml'), rules);
  writeFileSync(join(cwd, 'tests.yml'), JSON.stringify({ rule_files: ['rules.yml'], tests }));
  try {
    return execFileSync('promtool', ['test', 'rules', 'tests.yml'], { cwd, encoding: 'utf8' });
  } finally {
    rmSync(cwd, { recursive: true });
  }
}

/** It scrapes these ports of loopback, and evaluates the rules, each second. */
export async function startPrometheus(rules: string, ports: number[]) {
  const cwd = mkdtempSync(join(tmpdir(), 'prometheus-'));
  const targets = ports.map((port) => `127.0.0.1:${port}`);
  const config = {
    global: { scrape_interval: '1s', evaluation_interval: '1s' },
    rule_files: ['rules.yml'],
    scrape_configs: [{ job_name: 'app', static_configs: [{ targets }] }],
  };
  writeFileSync(join(cwd, 'rules.yml'), rules);
  writeFileSync(join(cwd, 'config.yml'), JSON.stringify(config));
  const address = `127.0.0.1:${await freePort()}`;
  const flags = [
    '--config.file=config.yml',
    '--storage.tsdb.path=data',
    `--web.listen-address=${address}`,
  ];
  const child = spawn('prometheus', flags, { cwd, stdio: 'ignore' });
  const exited = once(child, 'close');
  const query = async (text) => {
    const response = await fetch(
      `http://${address}/api/v1/query?query=${encodeURIComponent(text)}`,
    );
    return ((await response.json()) as any).data.result;
  };
  await until(() => query('1').catch(() => undefined), { what: 'Prometheus' });
  const stop = async () => {
    child.kill('SIGKILL');
    await exited;
    rmSync(cwd, { recursive: true });
  };
  return { query, stop };
}
