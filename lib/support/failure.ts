import * as v from 'valibot';

/** How many times in a row a task has failed without staying up in between, and its last error. */
export const Failure = v.looseObject({
  count: v.number(),
  error: v.string(),
  /** The id of the member on which the last error was thrown. */
  replica: v.optional(v.string()),
  /** The names of the znodes that have the last error's stack, as `Stacks.keep` gives them. */
  stack: v.optional(v.string()),
});
export type Failure = v.InferOutput<typeof Failure>;
