/**
 * `@Cron` calls a method with no argument, so `purge(dryRun = false)` is a sound method for it.
 * Such a method must not be given a `JobRun` when it becomes a job. Only the way its first
 * parameter is declared tells it apart from a method that wants the run.
 */
const PLAIN_TYPES: unknown[] = [Boolean, Number, String, BigInt, Date, Array, Function];
const COMMENTS = /\/\*.*?\*\/|\/\/[^\n]*/gs;
const ASKS_FOR_RUN =
  /^(\)|\.\.\.|_?(job)?run\b|\{[^}]*\b(job|scheduledAt|attempt|signal|fencingToken|shard|data|partition|checkpoint|lastCheckpoint)\b)/i;
const PLAIN_DEFAULT = /^[\w$]+\s*=\s*(true\b|false\b|new Date\b|[-!\d'"`[])/;

/** `method` must be the function as the class declares it, before any decorator has wrapped it. */
export function firstParameterOf(method: Function, type: unknown): 'run' | 'other' | 'unclear' {
  if (PLAIN_TYPES.includes(type)) return 'other';
  // `length` stops counting at the first default.
  if (method.length > 0) return 'run';
  const source = Function.prototype.toString.call(method).replace(COMMENTS, '');
  const parameters = source.slice(source.indexOf('(') + 1).trimStart();
  if (ASKS_FOR_RUN.test(parameters)) return 'run';
  return PLAIN_DEFAULT.test(parameters) ? 'other' : 'unclear';
}
