/** Three replicas of the sample app elect a master, lose it, and carry on. */
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { constants, tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { parseArgs } from 'node:util';
import { until } from './wait';
import { installZooKeeper, startZooKeeper } from './zookeeper';

const { values } = parseArgs({
  options: { stay: { type: 'boolean' }, ports: { type: 'string', default: '8080,8081,8082' } },
});
const ports = values.ports.split(',').map(Number);
const folder = mkdtempSync(join(tmpdir(), 'zk-leader-demo-'));
const replicas = new Map<number, ChildProcess>();
const lines: { port: number; text: string; atMs: number }[] = [];

process.on('exit', () => {
  for (const replica of replicas.values()) replica.kill('SIGKILL');
  rmSync(folder, { recursive: true, force: true });
});
for (const signal of ['SIGINT', 'SIGTERM'] as const) {
  process.on(signal, () => process.exit(128 + constants.signals[signal]));
}

function say(text: string): void {
  console.log(`\n== ${text}`);
}

function start(port: number, connect: string): void {
  const replica = spawn(process.execPath, [join(__dirname, '../sample-app/main.js')], {
    env: {
      ...process.env,
      PORT: `${port}`,
      ZK_CONNECT: connect,
      LEDGER_DIR: folder,
      NO_COLOR: '1',
    },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  replicas.set(port, replica);
  for (const input of [replica.stdout, replica.stderr]) {
    createInterface({ input }).on('line', (line) => {
      const text = /\[(?:ZkLeader|Sample)] (.*)/.exec(line)?.[1];
      if (text !== undefined) lines.push({ port, text, atMs: performance.now() });
      if (text !== undefined || input === replica.stderr) console.log(`:${port}  ${text ?? line}`);
    });
  }
  replica.on('exit', (code) => {
    if (!code) return;
    console.error(
      `The replica on port ${port} failed. If the port is taken, pass --ports 9080,9081,9082.`,
    );
    process.exit(1);
  });
}

/** The next line that matches, from now on. */
function next(pattern: RegExp, port?: number): Promise<(typeof lines)[number]> {
  const from = lines.length;
  return until(
    () =>
      lines
        .slice(from)
        .find((line) => pattern.test(line.text) && (port ?? line.port) === line.port),
    { what: `a replica to log ${pattern}` },
  );
}

async function ticks(count: number): Promise<void> {
  for (let tick = 0; tick < count; tick++) await next(/^Invoices/);
}

function pageOf(port: number): string {
  return `http://127.0.0.1:${port}/status`;
}

async function showPoints(): Promise<void> {
  for (const port of ports) {
    const url = `http://127.0.0.1:${port}/point/master`;
    const response = await until(() => fetch(url).catch(() => undefined), { what: url });
    console.log(`GET ${url}  ${await response.text()}`);
  }
}

async function main(): Promise<void> {
  let connect = process.env.ZK_CONNECT?.trim();
  if (!connect) {
    await installZooKeeper();
    ({ connect } = await startZooKeeper());
  }
  say(`ZooKeeper is at ${connect}. Starting replicas on ${ports.join(', ')}.`);
  for (const port of ports) start(port, connect);
  const { port: master } = await next(/^Now master/);
  await ticks(3);
  await showPoints();
  const standby = ports.find((port) => port !== master) ?? master;
  say(`Each replica serves the status page. One is at ${pageOf(standby)} (--stay keeps it up).`);

  say(`Storing a tenant's schedule through the master. It outlasts that replica.`);
  const url = `http://127.0.0.1:${master}/reports/acme`;
  const body = JSON.stringify({ cron: '*/2 * * * * *' });
  const headers = { 'content-type': 'application/json' };
  console.log(`PUT ${url} ${body}  ${(await fetch(url, { method: 'PUT', headers, body })).status}`);
  await next(/^Report/);

  say(`kill -9 of the master, on port ${master}. Its jobs and partitions move.`);
  const takeover = next(/^Now master/);
  const killedAtMs = performance.now();
  replicas.get(master)?.kill('SIGKILL');
  const { port, atMs } = await takeover;
  say(`The replica on port ${port} took over in ${Math.round(atMs - killedAtMs)} ms.`);
  await ticks(3);

  say(`Bringing port ${master} back.`);
  start(master, connect);
  await next(/^Standby/, master);
  await ticks(2);
  await showPoints();

  if (values.stay) {
    const pids = [...replicas].map(([each, { pid }]) => `:${each} has pid ${pid}`).join(', ');
    say(`Status page: ${pageOf(port)}`);
    console.log(`Command line: npx nestjs-zk-leader status --connect ${connect} --name sample`);
    return say(`Left running: ${pids}. Ctrl-C cleans up.`);
  }
  say('Cleaning up.');
  for (const replica of replicas.values()) {
    replica.kill('SIGTERM');
    await once(replica, 'close');
  }
  process.exit(0);
}

main().catch((error: Error) => {
  console.error(error.message);
  process.exit(1);
});
