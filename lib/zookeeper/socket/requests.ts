/** The library's requests and their replies, as the server's `zookeeper.jute` lays them out. */
import {
  ANY_VERSION,
  type Check,
  type Created,
  type Request,
  type Stat,
  type Znode,
} from '../protocol';
import { codeOf, CREATE_FLAGS, createdCountOf, errorOf } from '../server-codes';
import { type Field, ProtocolError, type Reader } from './jute';

/**
 * A request's type and fields, and a function that reads the reply. That function may throw a
 * `ZkError`.
 */
export type Exchange<T = unknown> = readonly [fields: Field[], read: (reply: Reader) => T];

const ALL_RIGHTS = 31;
const OPEN_ACL = [1, ALL_RIGHTS, 'world', 'anyone'];
/** The server puts in whoever the connection has authenticated as. */
const CLOSED_ACL = [1, ALL_RIGHTS, 'auth', ''];
/** In a part's header, this type marks a part that has failed, or the end of all the parts. */
const NO_TYPE = -1;

export function exchangeOf(request: Request | Check): Exchange {
  const { path } = request;
  switch (request.op) {
    case 'create': {
      const acl = request.isClosed ? CLOSED_ACL : OPEN_ACL;
      const fields = [path, request.data ?? '', ...acl, CREATE_FLAGS[request.mode]];
      return 'withStat' in request ? [[15, ...fields], readCreated] : [[1, ...fields], readText];
    }
    case 'delete':
      return [[2, path, request.version], nothing];
    case 'stat':
      return [[3, path, request.watch], readStat];
    case 'get':
      return [[4, path, request.watch], readZnode];
    case 'set':
      return [[5, path, request.data, request.version], readStat];
    case 'is-open':
      return [[6, path], (reply) => reply.list(() => readScheme(reply)).includes('world')];
    case 'close-acl':
      return [[7, path, ...CLOSED_ACL, ANY_VERSION], nothing];
    case 'children':
      return [[8, path, request.watch], (reply) => reply.list(() => reply.text())];
    case 'sync':
      return [[9, path], nothing];
    case 'check':
      return [[13, path, request.version], nothing];
    case 'multi':
      return inParts(14, request.writes.map(exchangeOf), (code, index) => {
        // The writes before the one that failed have no error of their own.
        if (code !== 0) throw Object.assign(errorOf(code, request.writes[index]!.path), { index });
      });
    case 'get-many': {
      const parts = request.paths.map((each) =>
        exchangeOf({ op: 'get', path: each, watch: false }),
      );
      return inParts(22, parts, codeOf);
    }
  }
}

/**
 * Joins several requests into one. Each part of the request and of the reply has a header: a type,
 * a flag that marks the end of the parts, and an error code.
 */
function inParts(
  type: number,
  parts: Exchange[],
  onError: (code: number, index: number) => unknown,
): Exchange {
  const fields: Field[] = [type];
  for (const [own] of parts) {
    fields.push(own[0]!, false, -1);
    for (let index = 1; index < own.length; index++) fields.push(own[index]!);
  }
  fields.push(NO_TYPE, true, -1);
  const read = (reply: Reader): unknown[] =>
    parts.map(([own, readPart], index) => {
      const answered = reply.int();
      reply.skip(5);
      if (answered === NO_TYPE) return onError(reply.int(), index);
      if (answered !== own[0]) throw new ProtocolError('a part of a reply that was not asked for');
      return readPart(reply);
    });
  return [fields, read];
}

export const PING: Field[] = [11];
export const END_SESSION: Exchange = [[-11], nothing];

export function digestExchange(credentials: string): Exchange {
  return [[100, 0, 'digest', credentials], nothing];
}

export function saslExchange(token: string): Exchange<string> {
  return [[102, token], readText];
}

function readText(reply: Reader): string {
  return reply.text();
}

function readCreated(reply: Reader): Created {
  return { path: reply.text(), stat: readStat(reply) };
}

function readZnode(reply: Reader): Znode {
  return { data: reply.text(), stat: readStat(reply) };
}

function readStat(reply: Reader): Stat {
  const czxid = reply.long();
  const mzxid = reply.long();
  reply.skip(8); // when it was created
  const mtimeMs = reply.long();
  const version = reply.int();
  const childVersion = reply.int();
  const aclVersion = reply.int();
  reply.skip(8); // the session, of an ephemeral node
  const dataBytes = reply.int();
  const childCount = reply.int();
  reply.skip(8); // the zxid of the last change to its children
  const createdCount = createdCountOf(childVersion, childCount);
  return { czxid, mzxid, mtimeMs, version, aclVersion, dataBytes, childCount, createdCount };
}

function readScheme(reply: Reader): string {
  const [, scheme] = [reply.int(), reply.text(), reply.text()];
  return scheme;
}

function nothing(): void {}
