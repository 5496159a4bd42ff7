import pLimit from 'p-limit';
import { type Request, ZkError, type ZkErrorCode } from '../zookeeper/protocol';
import type { ToApp, ToKeeper } from './messages';

/** Replies come in order, so this bounds what a renewal of the lease can be stuck behind. */
const MAX_IN_FLIGHT = 256;

/** The app's requests to ZooKeeper, made through its keeper. */
export class RemoteCalls {
  private readonly pending = new Map<number, (result: unknown, error?: ZkErrorCode) => void>();
  private readonly limit = pLimit(MAX_IN_FLIGHT);
  private nextId = 0;
  private link: number | undefined;

  constructor(private readonly post: (message: ToKeeper) => void) {}

  readonly send = (request: Request): Promise<unknown> => {
    const { link } = this;
    return this.limit(
      () =>
        new Promise((resolve, reject) => {
          if (link === undefined || link !== this.link) {
            return reject(new ZkError('disconnected', request.path));
          }
          const id = this.nextId++;
          this.pending.set(id, (result, error) =>
            error ? reject(new ZkError(error, request.path)) : resolve(result),
          );
          this.post({ type: 'call', id, link, request });
        }),
    );
  };

  receive({ id, result, error }: ToApp & { type: 'reply' }): void {
    this.pending.get(id)?.(result, error);
    this.pending.delete(id);
  }

  /** The keeper's current connection, or undefined when there is none. */
  setLink(link: number | undefined): void {
    this.link = link;
    for (const settle of this.pending.values()) settle(undefined, 'disconnected');
    this.pending.clear();
  }
}
