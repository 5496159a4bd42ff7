/** A group whose znodes are closed to all but the session's credentials. */
import pLimit from 'p-limit';
import { inBatches } from '../support/lists';
import { ANY_VERSION, type Check, ignoring, type Request, type Send, type Znode } from './protocol';
import { encode } from './record';

const MAX_IN_FLIGHT = 64;

/** Creates each node at or under `root` closed. The parents are shared with other groups. */
export function creatingClosed(send: Send, root: string): Send {
  const closed = <T extends Request | Check>(request: T): T =>
    request.op === 'create' && `${request.path}/`.startsWith(`${root}/`)
      ? { ...request, isClosed: true }
      : request;
  return (request) =>
    send(
      request.op === 'multi' ? { ...request, writes: request.writes.map(closed) } : closed(request),
    );
}

/**
 * Closes a group that was created open. A root whose ACL has never changed was created closed, as
 * was everything below it. Any other root stores the ACL version at which its whole tree was last
 * closed, so a pass that was cut short is made again.
 */
export class GroupCloser {
  private readonly limit = pLimit(MAX_IN_FLIGHT);

  constructor(
    private readonly send: Send,
    private readonly root: string,
  ) {}

  /**
   * Closes the root and its children, after which nobody without the credentials can join or lead.
   * Gives true if `closeAll` still has to close the rest of the tree.
   */
  async closeTop(): Promise<boolean> {
    await this.close(this.root);
    if ((await this.missingMark()) === undefined) return false;
    await this.closeBelow(this.root, 1);
    return true;
  }

  /** Closes the whole tree, which takes a while in a large group, and marks the root as done. */
  async closeAll(): Promise<void> {
    const data = await this.missingMark();
    if (data === undefined) return;
    await this.closeBelow(this.root, Infinity);
    await this.send({ op: 'set', path: this.root, data, version: ANY_VERSION });
  }

  private async missingMark(): Promise<string | undefined> {
    const { data, stat } = (await this.send({ op: 'get', path: this.root, watch: false })) as Znode;
    const mark = encode({ closedAt: stat.aclVersion });
    return stat.aclVersion === 0 || data === mark ? undefined : mark;
  }

  private readonly close = async (path: string): Promise<void> => {
    if (await this.send({ op: 'is-open', path })) await this.send({ op: 'close-acl', path });
  };

  private async closeBelow(path: string, depth: number): Promise<void> {
    if (depth === 0) return;
    const { limit, send } = this;
    const children = (await limit(send, { op: 'children', path, watch: false })) as string[];
    const closeTree = (name: string): Promise<void> =>
      limit(this.close, `${path}/${name}`)
        .then(() => this.closeBelow(`${path}/${name}`, depth - 1))
        .catch(ignoring('no-node'));
    await inBatches(children, MAX_IN_FLIGHT, closeTree);
  }
}
