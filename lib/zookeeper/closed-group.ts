/** A group whose znodes are closed to all but the session's credentials. */
import pLimit from 'p-limit';
import { ANY_VERSION, hasCode, ignoring, type Send, type Znode } from './protocol';
import { encode } from './record';

const MAX_IN_FLIGHT = 64;

/** Creates each node at or under `root` closed. The parents are shared with other groups. */
export function creatingClosed(send: Send, root: string): Send {
  return (request) =>
    request.op === 'create' && `${request.path}/`.startsWith(`${root}/`)
      ? send({ ...request, isClosed: true })
      : send(request);
}

/** For a member, which ensures the root before all else: a group that is open is closed then. */
export function closingGroup(send: Send, root: string): Send {
  const closed = creatingClosed(send, root);
  return (request) => {
    if (request.op !== 'create' || request.path !== root) return closed(request);
    return closed(request).catch(async (error: unknown) => {
      if (hasCode(error, 'exists')) await closeExisting(send, root);
      throw error;
    });
  };
}

/**
 * A root whose ACL has never changed was created closed, as was all below it. Any other records at
 * which change its tree was last gone through, so a pass that was cut short is made again.
 */
async function closeExisting(send: Send, root: string): Promise<void> {
  const limit = pLimit(MAX_IN_FLIGHT);
  const close = async (path: string): Promise<void> => {
    if (await send({ op: 'is-open', path })) await send({ op: 'close', path });
  };
  const closeBelow = async (path: string): Promise<void> => {
    const children = (await limit(send, { op: 'children', path, watch: false })) as string[];
    const each = children.map((name) => `${path}/${name}`);
    const closeTree = (child: string): Promise<void> =>
      limit(close, child)
        .then(() => closeBelow(child))
        .catch(ignoring('no-node'));
    await Promise.all(each.map(closeTree));
  };

  await close(root);
  const { data, stat } = (await send({ op: 'get', path: root, watch: false })) as Znode;
  const mark = encode({ closedAt: stat.aclVersion });
  if (stat.aclVersion === 0 || data === mark) return;
  await closeBelow(root);
  await send({ op: 'set', path: root, data: mark, version: ANY_VERSION });
}
