import { SerialLoop } from '../../support/serial-loop';
import { pathIn } from '../../zookeeper/node-name';
import { decode } from '../../zookeeper/record';
import { Watched, watchNode } from '../../zookeeper/watched';
import type { JobContext } from '../context';
import { HandlerRecord } from '../store/handler-record';

/**
 * Follows whether one handler is paused, from the first `refresh` on. While the handler is paused,
 * its schedules start only triggers.
 */
export class HandlerPause {
  /** As of the last `refresh`. */
  isPaused = false;
  private readonly stored: Watched<void>;
  private isCurrent = false;

  constructor(
    { client, layout, clock, onError, closed }: JobContext,
    handler: string,
    /** Is called whenever `isPaused` changes. */
    onSwitch: () => void,
  ) {
    const path = pathIn(layout.handlers, handler);
    const follow = async (): Promise<undefined> => {
      await this.refresh();
    };
    const loop = new SerialLoop(clock, follow, onError);
    let changes = 0;
    const load = async (): Promise<void> => {
      const changesBefore = changes;
      const { record } = decode(HandlerRecord, (await watchNode(client, path))?.data);
      const wasPaused = this.isPaused;
      this.isCurrent = changes === changesBefore;
      this.isPaused = record?.pausedAt !== undefined;
      if (this.isPaused !== wasPaused) onSwitch();
    };
    this.stored = new Watched(client, path, load, () => {
      changes++;
      this.isCurrent = false;
      loop.wake();
    });
    closed.addEventListener('abort', () => loop.stop());
  }

  /**
   * Brings `isPaused` up to date, so call it before starting a run. It gives a promise only if the
   * handler's record has to be read: the first time, and after the record has changed.
   */
  refresh(): Promise<void> | undefined {
    return this.isCurrent ? undefined : this.stored.read();
  }
}
