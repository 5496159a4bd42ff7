/**
 * A method with `@OnlyOnMaster()` was called where it may not run, and skipping it would lose work.
 *
 * @example
 * if (error instanceof NotMasterError) return this.forwardTo(this.leader.leader);
 */
export class NotMasterError extends Error {
  override readonly name = 'NotMasterError';
  /** GraphQL passes these on to its client. */
  readonly extensions = { code: 'NOT_MASTER' } as const;

  /** @internal */
  constructor(method: string, detail = '') {
    super(`${method} runs only on the master, which this replica is not.${detail}`);
  }
}
