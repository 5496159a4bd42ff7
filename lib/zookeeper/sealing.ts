import { hasCode, ignoring, type Send, type Znode } from './protocol';

/**
 * Closes every node at or under `root` to all but this session's credentials.
 *
 * The binding creates nodes open to all. So they are created empty and sealed before anyone learns
 * of them, and one that was left open, by a crash or from before `auth` was set, is sealed when it
 * is next read or ensured. No data is ever written to an open node.
 */
export function sealing(send: Send, root: string): Send {
  const seal = (path: string): Promise<unknown> =>
    send({ op: 'seal', path }).catch(ignoring('no-node'));

  return async (request) => {
    if (!`${request.path}/`.startsWith(`${root}/`)) return send(request);
    try {
      const result = await send(request);
      if (request.op === 'create') await seal(result as string);
      if (request.op === 'get' && (result as Znode).stat.aclVersion === 0) await seal(request.path);
      return result;
    } catch (error) {
      if (hasCode(error, 'exists')) await seal(request.path);
      throw error;
    }
  };
}
