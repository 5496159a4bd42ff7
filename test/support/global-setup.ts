import { Authority } from '../../scripts/certificates';
import { startSaslZooKeeper, startTlsZooKeeper } from '../../scripts/secure-zookeeper';
import { startZooKeeper } from '../../scripts/zookeeper';

const USERS = 'user_billing="s3cr3t:wörd" user_other="密码"';

/** Servers for every test that does not harm them. Each test has a group of its own. */
export default async function setup(project) {
  const authority = new Authority();
  const [plain, tls, sasl] = await Promise.all([
    startZooKeeper(),
    startTlsZooKeeper(authority),
    startSaslZooKeeper(`org.apache.zookeeper.server.auth.DigestLoginModule required ${USERS}`),
  ]);
  project.provide('connect', plain.connect);
  project.provide('tls', {
    connect: `127.0.0.1:${tls.securePort}`,
    tls: { caFile: authority.caFile, ...authority.issue('client') },
    encrypted: authority.issue('encrypted', 'ph4ase'),
  });
  project.provide('sasl', { connect: sasl.connect, sasl: 'billing:s3cr3t:wörd' });
  return () => {
    for (const each of [plain, tls, sasl, authority]) each.dispose();
  };
}
