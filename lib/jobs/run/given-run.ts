import type { Claim } from '../../claims/claim';
import { fromJson } from '../../support/json';
import type { JobRun, Shard } from '../job.types';
import type { Attempt } from '../state/record';

interface RunParts {
  readonly claim: Claim;
  readonly retriesLeft: number;
  readonly shard: Shard | undefined;
  /** JSON. */
  readonly data: string | undefined;
  readonly checkpoint: JobRun['checkpoint'];
}

/** What a handler is given. */
export class GivenRun implements JobRun {
  /** `signal` is an own property of each run, so that the copy `{ ...run }` has it too. */
  private static readonly signalProperty: PropertyDescriptor = {
    enumerable: true,
    get(this: GivenRun): AbortSignal {
      return this.#claim.signal;
    },
  };

  readonly scheduledAt: Date;
  readonly attempt: number;
  readonly retriesLeft: number;
  readonly data: unknown;
  readonly lastCheckpoint: unknown;
  readonly checkpoint: JobRun['checkpoint'];
  declare readonly signal: AbortSignal;
  declare readonly shard?: Shard;
  readonly #claim: Claim;

  constructor(
    readonly job: string,
    attempt: Attempt,
    readonly fencingToken: number,
    { claim, retriesLeft, shard, data, checkpoint }: RunParts,
  ) {
    this.scheduledAt = new Date(attempt.tick);
    this.attempt = attempt.number;
    this.retriesLeft = retriesLeft;
    this.data = fromJson(data);
    this.lastCheckpoint = fromJson(attempt.checkpoint);
    this.checkpoint = checkpoint;
    this.#claim = claim;
    if (shard) this.shard = shard;
    Object.defineProperty(this, 'signal', GivenRun.signalProperty);
  }
}
