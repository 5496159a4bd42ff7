import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { hasCommand, installSystemPackages } from '../../scripts/system-packages';
import { until } from '../../scripts/wait';
import { freePort } from '../../scripts/zookeeper';

const DEBIAN_PATH = '/usr/sbin/nginx';

export async function installNginx() {
  if (hasCommand('nginx') || hasCommand(DEBIAN_PATH)) return;
  await installSystemPackages({ apt: ['nginx-light'], brew: ['nginx'] }, 'Put nginx on PATH.');
}

/** Balances `/tools/jobs/` over the pages at `urls`. It buffers, compresses and times out as by default. */
export async function startNginx(urls: string[]) {
  const folder = mkdtempSync(join(tmpdir(), 'nginx-'));
  const port = await freePort();
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'];
  writeFileSync(
    join(folder, 'nginx.conf'),
    `daemon off; master_process off; pid pid; events {}
    http {
      access_log off; gzip on; gzip_types *; gzip_proxied any;
      ${temporary.map((kind) => `${kind}_temp_path ${kind};`).join(' ')}
      upstream app { ${urls.map((url) => `server ${new URL(url).host};`).join(' ')} }
      server {
        listen 127.0.0.1:${port};
        location /tools/jobs/ {
          proxy_pass http://app${new URL(urls[0]).pathname}/;
          proxy_set_header Host $http_host;
        }
      }
    }`,
  );
  const command = hasCommand('nginx') ? 'nginx' : DEBIAN_PATH;
  const child = spawn(command, ['-p', folder, '-c', 'nginx.conf', '-e', 'error.log']);
  const exited = once(child, 'close');
  const url = `http://127.0.0.1:${port}/tools/jobs/`;
  await until(() => fetch(url).catch(() => undefined), { what: 'nginx' });
  const stop = async () => {
    child.kill('SIGKILL');
    await exited;
    rmSync(folder, { recursive: true });
  };
  return { url, stop };
}
