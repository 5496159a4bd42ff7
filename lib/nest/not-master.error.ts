/**
 * A method with `@OnlyOnMaster()` was called where it may not run, and skipping it would lose work.
 *
 * @example
 * if (error instanceof NotMasterError) return this.forwardTo(this.leader.leader);
 */
export class NotMasterError extends Error {
  override readonly name = 'NotMasterError';

  /** @internal */
  constructor(method: string, detail = '') {
    super(`${method} runs only on the master, which this replica is not.${detail}`);
  }
}
