/** Real servers that demand TLS or SASL. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Authority } from './certificates';
import { freePort, ZooKeeperServer } from './zookeeper';

/** Its `port` is plain, and `securePort` wants mutual TLS. */
export async function startTlsZooKeeper(
  authority: Authority,
): Promise<ZooKeeperServer & { securePort: number }> {
  const securePort = await freePort();
  const server = new ZooKeeperServer(await freePort(), authority.serverSettings(securePort));
  return Object.assign(await server.start(), { securePort });
}

/** `login` is the module of the JAAS file's `Server` section, with its options. */
export async function startSaslZooKeeper(login: string): Promise<ZooKeeperServer> {
  const server = new ZooKeeperServer(await freePort(), [
    'authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider',
    'sessionRequireClientSASLAuth=true',
  ]);
  const file = join(server.folder, 'jaas.conf');
  writeFileSync(file, `Server { ${login}; };`);
  server.javaFlags.push(`-Djava.security.auth.login.config=${file}`);
  return server.start();
}
