import type { Declaration } from '../job';
import type { HandlerPause } from './handler-pause';
import type { Slots } from './slots';

/** A declared job or a stored schedule, as its driver has it. */
export interface Runnable extends Declaration {
  /** For a stored schedule: the key by which it is spread. */
  readonly seed?: string;
  /** For a stored schedule: what all schedules of its handler share on this replica. */
  readonly handlerState?: {
    readonly name: string;
    readonly slots: Slots;
    readonly pause: HandlerPause;
  };
}
