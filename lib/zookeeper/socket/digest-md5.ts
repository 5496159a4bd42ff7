/** The client's half of SASL DIGEST-MD5 (RFC 2831), with authentication only. */
import { createHash, randomBytes } from 'node:crypto';

const URI = 'zookeeper/zk-sasl-md5';
const COUNT = '00000001';

export interface DigestAnswer {
  readonly response: string;
  /** The reply by which the server proves that it knows the password too. */
  readonly proof: string;
}

/** Undefined if the challenge is not a DIGEST-MD5 challenge. */
export function answerChallenge(challenge: string, credentials: string): DigestAnswer | undefined {
  const field = (name: string): string | undefined =>
    new RegExp(`(?:^|,)\\s*${name}="([^"]*)"`).exec(challenge)?.[1];
  const [nonce, realm = ''] = [field('nonce'), field('realm')];
  if (nonce === undefined) return undefined;
  const user = credentials.slice(0, credentials.indexOf(':'));
  const password = credentials.slice(user.length + 1);
  const cnonce = randomBytes(24).toString('base64');
  const secret = md5(...[user, ':', realm, ':', password].map(bytesOf));
  const key = md5(secret, `:${nonce}:${cnonce}`).toString('hex');
  const digest = (method: string): string => {
    const target = md5(`${method}:${URI}`).toString('hex');
    return md5([key, nonce, COUNT, cnonce, 'auth', target].join(':')).toString('hex');
  };
  const quoted = Object.entries({ username: user, realm, nonce, cnonce, 'digest-uri': URI }).map(
    ([name, value]) => `${name}="${value.replace(/["\\]/g, '\\$&')}"`,
  );
  return {
    response: `charset=utf-8,${quoted.join()},nc=${COUNT},qop=auth,response=${digest('AUTHENTICATE')}`,
    proof: `rspauth=${digest('')}`,
  };
}

/** The RFC hashes text as Latin-1 where it fits. */
function bytesOf(text: string): Buffer {
  return Buffer.from(text, /[\u0100-\uffff]/.test(text) ? 'utf8' : 'latin1');
}

function md5(...parts: (Buffer | string)[]): Buffer {
  return parts.reduce((hash, part) => hash.update(part), createHash('md5')).digest();
}
