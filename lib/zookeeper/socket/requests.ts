/** The library's requests and their replies, as the server's `zookeeper.jute` lays them out. */
import { ANY_VERSION, type Request, type Stat } from '../protocol';
import { CREATE_FLAGS } from '../server-codes';
import type { Field, Reader } from './jute';

/** The type of request and its fields, and how to read its reply. */
export type Exchange<T = unknown> = readonly [fields: Field[], read: (reply: Reader) => T];

const ALL_RIGHTS = 31;
const OPEN_ACL = [1, ALL_RIGHTS, 'world', 'anyone'];
/** The server puts in whoever the connection has authenticated as. */
const CLOSED_ACL = [1, ALL_RIGHTS, 'auth', ''];

export function exchangeOf(request: Request): Exchange {
  const { path } = request;
  switch (request.op) {
    case 'create': {
      const acl = request.isClosed ? CLOSED_ACL : OPEN_ACL;
      return [
        [1, path, request.data ?? '', ...acl, CREATE_FLAGS[request.mode]],
        (reply) => reply.text(),
      ];
    }
    case 'delete':
      return [[2, path, request.version], nothing];
    case 'stat':
      return [[3, path, request.watch], readStat];
    case 'get':
      return [[4, path, request.watch], (reply) => ({ data: reply.text(), stat: readStat(reply) })];
    case 'set':
      return [[5, path, request.data, request.version], readStat];
    case 'is-open':
      return [[6, path], (reply) => reply.list(() => readScheme(reply)).includes('world')];
    case 'close':
      return [[7, path, ...CLOSED_ACL, ANY_VERSION], nothing];
    case 'children':
      return [[8, path, request.watch], (reply) => reply.list(() => reply.text())];
    case 'sync':
      return [[9, path], nothing];
  }
}

export const PING: Field[] = [11];
export const END_SESSION: Exchange = [[-11], nothing];

export function digestExchange(credentials: string): Exchange {
  return [[100, 0, 'digest', credentials], nothing];
}

export function saslExchange(token: string): Exchange<string> {
  return [[102, token], (reply) => reply.text()];
}

function readStat(reply: Reader): Stat {
  const [czxid, mzxid, , mtimeMs] = [reply.long(), reply.long(), reply.long(), reply.long()];
  const [version, , aclVersion] = [reply.int(), reply.int(), reply.int()];
  const [, , childCount] = [reply.long(), reply.int(), reply.int()];
  return { czxid, mzxid, mtimeMs, version, aclVersion, childCount };
}

function readScheme(reply: Reader): string {
  const [, scheme] = [reply.int(), reply.text(), reply.text()];
  return scheme;
}

function nothing(): void {}
