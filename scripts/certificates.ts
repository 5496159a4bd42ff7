/** A throwaway authority for servers and clients on loopback, made with `openssl`. */
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export interface Identity {
  readonly certFile: string;
  readonly keyFile: string;
}

export class Authority {
  readonly folder = mkdtempSync(join(tmpdir(), 'zk-leader-tls-'));
  readonly caFile: string = this.make('authority', []).certFile;

  /** With a passphrase, the key is encrypted. */
  issue(name: string, passphrase?: string): Identity {
    const signer = ['-CA', this.caFile, '-CAkey', join(this.folder, 'authority.key')];
    const extensions = ['basicConstraints=CA:FALSE', 'subjectAltName=DNS:localhost,IP:127.0.0.1'];
    const flags = [...signer, ...extensions.flatMap((each) => ['-addext', each])];
    return this.make(name, flags, passphrase);
  }

  /** The lines of `zoo.cfg` for a port that demands a client certificate from this authority. */
  serverSettings(port: number): string[] {
    const { certFile, keyFile } = this.issue('server');
    const store = join(this.folder, 'server.pem');
    writeFileSync(store, readFileSync(keyFile, 'utf8') + readFileSync(certFile, 'utf8'));
    return [
      `secureClientPort=${port}`,
      'secureClientPortAddress=127.0.0.1',
      'serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory',
      `ssl.keyStore.location=${store}`,
      'ssl.keyStore.type=PEM',
      `ssl.trustStore.location=${this.caFile}`,
      'ssl.trustStore.type=PEM',
      'ssl.clientAuth=need',
    ];
  }

  dispose(): void {
    rmSync(this.folder, { recursive: true, force: true });
  }

  private make(name: string, flags: string[], passphrase?: string): Identity {
    const [certFile, keyFile] = [
      join(this.folder, `${name}.crt`),
      join(this.folder, `${name}.key`),
    ];
    const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-keyout', keyFile];
    key.push(...(passphrase ? ['-passout', `pass:${passphrase}`] : ['-nodes']));
    const certificate = ['-x509', '-days', '2', '-subj', `/CN=${name}`, '-out', certFile];
    execFileSync('openssl', ['req', ...key, ...certificate, ...flags], { stdio: 'pipe' });
    return { certFile, keyFile };
  }
}
