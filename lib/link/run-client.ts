import type { Cancel } from '../support/clock';
import { ZkClient } from '../zookeeper/client';
import { type Request, ZkError } from '../zookeeper/protocol';

/**
 * The client for the records of runs. A run's claim stands on the keeper's session, and only its
 * runner removes it. So while the app's own connection is cut off, the runs that are under way here
 * store their checkpoints and outcomes through the keeper.
 *
 * Assumption: all writes of this client are versioned, so a write that is still on its way on the
 * other connection does no harm.
 */
export class RunClient extends ZkClient {
  constructor(
    private readonly own: ZkClient,
    private readonly keeper: ZkClient,
    private readonly isCutOff: () => boolean,
  ) {
    super((request) => {
      this.followConnections();
      return isCutOff() ? sendThrough(keeper, request) : own.send(request);
    });
  }

  /** Call when either connection may have come up, or `isCutOff` has changed. */
  followConnections(): void {
    const { connected } = this.isCutOff() ? this.keeper : this.own;
    if (connected !== this.connected) this.setConnected(connected);
  }

  /**
   * Watches are set only on the app's own connection. They all fire when that connection is back.
   */
  override onChange(...parameters: Parameters<ZkClient['onChange']>): Cancel {
    return this.own.onChange(...parameters);
  }
}

async function sendThrough(keeper: ZkClient, request: Request): Promise<unknown> {
  const { path } = request;
  if (request.op === 'get') {
    // The keeper's server may not have the claim yet.
    const [, znode] = await Promise.all([keeper.sync(path), keeper.get(path)]);
    return znode;
  }
  if (request.op !== 'multi') return keeper.send(request);
  // The keeper's client may have no `multi`. Only a claim or an edit needs a real `multi`, and both
  // can wait for the app's own connection.
  const [write, ...others] = request.writes;
  const isPlain = others.length === 0 && (request.guard ?? request.edited) === undefined;
  if (isPlain && write?.op === 'set') return [await keeper.send(write)];
  throw new ZkError('disconnected', path);
}
