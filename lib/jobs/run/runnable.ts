import type { Declaration } from '../job';
import type { HandlerPause } from './handler-pause';
import type { RateLimit } from './rate-limit';
import type { Slots } from './slots';

/** A declared job or a stored schedule, as its driver has it. */
export interface Runnable extends Declaration {
  /** For a stored schedule: the key by which it is spread. */
  readonly seed?: string;
  /** For a stored schedule: what all schedules of its handler share on this replica. */
  readonly handlerState?: {
    readonly name: string;
    /**
     * A run holds a run slot from just before its handler is called until its outcome is stored.
     */
    readonly runSlots: Slots;
    /**
     * There are as many claim slots as run slots. A run holds a claim slot from before its claim
     * until its handler has ended. So the next run's claim is sent together with this run's
     * outcome, and each run of a backlog takes one round trip instead of two. With the default
     * `concurrency`, that makes a burst a fifth shorter.
     */
    readonly claimSlots: Slots;
    readonly pause: HandlerPause;
    readonly rate: RateLimit | undefined;
  };
}
