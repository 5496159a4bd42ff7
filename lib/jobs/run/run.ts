import type { Claim } from '../../claims/claim';
import type { JobRun, Shard } from '../job.types';
import type { Attempt } from '../record/records';

/** What a handler is given. */
export class Run implements JobRun {
  /** On each run itself, so that `{ ...run }` has it too. */
  private static readonly signalProperty: PropertyDescriptor = {
    enumerable: true,
    get(this: Run): AbortSignal {
      return this.#claim.signal;
    },
  };

  readonly scheduledAt: Date;
  readonly attempt: number;
  declare readonly signal: AbortSignal;
  declare readonly shard?: Shard;
  readonly #claim: Claim;

  constructor(
    readonly job: string,
    { tick, attempt }: Attempt,
    readonly fencingToken: number,
    claim: Claim,
    shard: Shard | undefined,
  ) {
    this.scheduledAt = new Date(tick);
    this.attempt = attempt;
    this.#claim = claim;
    if (shard) this.shard = shard;
    Object.defineProperty(this, 'signal', Run.signalProperty);
  }
}
