import { readFile } from 'node:fs/promises';
import { connect, isIP, type Socket } from 'node:net';
import type * as Tls from 'node:tls';
import { messageOf } from '../../support/errors';
import { Refusal, type ServerAddress, type TlsSettings } from '../protocol';

/** Opens a socket to one of the server's addresses. Over TLS, its certificate is always checked. */
export async function dial(
  { host, port }: ServerAddress,
  address: string,
  settings?: TlsSettings,
): Promise<Socket> {
  if (!settings) return connect({ host: address, port, noDelay: true });
  // Loaded only when needed, since `node:tls` adds to the keeper's memory.
  const tls = require('node:tls') as typeof Tls;
  const name = settings.servername ?? host;
  const socket = tls.connect({
    host: address,
    port,
    secureContext: await secureContextOf(tls, settings),
    servername: isIP(name) ? undefined : name,
    rejectUnauthorized: true,
    checkServerIdentity: (_, certificate) => tls.checkServerIdentity(name, certificate),
  });
  return socket.setNoDelay();
}

/** Gives a `Refusal` if only a change of settings can cure this error of the socket. */
export function refusalOf(error: NodeJS.ErrnoException, socket: Socket): Refusal | undefined {
  const { code = '' } = error;
  if (code === 'ERR_ACCESS_DENIED') return new Refusal('Node denies it. Pass --allow-net');
  if (code === 'ERR_TLS_CERT_ALTNAME_INVALID') {
    return new Refusal(
      `its certificate is for another name (${error.message}). Connect by a name in it, or set tls.servername (ZK_TLS_SERVERNAME)`,
    );
  }
  if ((socket as Tls.TLSSocket).authorizationError) {
    return new Refusal(
      `its certificate is not trusted (${error.message}). Renew it if it has expired; otherwise set tls.caFile (ZK_TLS_CA_FILE) to the authority that signed it`,
    );
  }
  // A TLS alert that arrives during a write has only the code EPROTO, so match the message.
  const [alert] =
    /alert [a-z ]*(certificate|unknown ca|handshake failure)[a-z ]*/.exec(error.message) ?? [];
  if (alert) {
    return new Refusal(
      `it wants a client certificate that it trusts (${alert}). Set tls.certFile and tls.keyFile (ZK_TLS_CERT_FILE, ZK_TLS_KEY_FILE)`,
    );
  }
  return undefined;
}

/** Made for each connection, so that the files can be rotated. */
async function secureContextOf(tls: typeof Tls, settings: TlsSettings): Promise<Tls.SecureContext> {
  const [ca, cert, key] = await Promise.all(
    (['ca', 'cert', 'key'] as const).map((part) => pemOf(settings, part)),
  );
  try {
    return tls.createSecureContext({ ca, cert, key, passphrase: settings.passphrase });
  } catch (error) {
    throw new Refusal(
      `the client certificate cannot be used (${messageOf(error)}). Check that the key belongs to it, and tls.passphrase (ZK_TLS_PASSPHRASE)`,
    );
  }
}

async function pemOf(
  settings: TlsSettings,
  part: 'ca' | 'cert' | 'key',
): Promise<string | undefined> {
  const path = settings[`${part}File`];
  if (path === undefined) return settings[part];
  // A key path with no extension may be the key itself in the wrong option, so it is not shown.
  const shown = part !== 'key' || /\.\w+$/.test(path) ? ` ${path}` : '';
  const subject = `the file${shown} of tls.${part}File (ZK_TLS_${part.toUpperCase()}_FILE)`;
  const text = await readFile(path, 'utf8').catch(({ code }: NodeJS.ErrnoException) => {
    throw new Refusal(`${subject} cannot be read (${code}). Check its path and its permissions`);
  });
  if (text.includes('-----BEGIN ')) return text;
  throw new Refusal(`${subject} is not PEM. Export a Java keystore with keytool or openssl first`);
}
