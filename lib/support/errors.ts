/** Text for whatever users' code has thrown. */
import { inspect } from 'node:util';
import type { Log } from './log';
import { printable, shortened } from './text';

const MAX_NESTED = 20;
const MAX_TEXT_LENGTH = 2000;
const MAX_STORED_LENGTH = 300;
const MAX_STORED_BYTES = 1000;
const MAX_STACK_BYTES = 8192;
const MAX_ORIGIN_BYTES = 100;
const CODE = /^[\w.-]{1,32}$/;
const HTTP_STATUS = /^[1-5]\d\d$/;
export const FRAME = /^\s+at /;

/** The message, with those of its causes and of an `AggregateError`'s members. */
export function errorText(thrown: unknown): string {
  let text = '';
  for (const { error, relation } of unfold(thrown)) {
    const message = messageOf(error) || (error instanceof Error ? error.name : inspect(error));
    if (relation === undefined) text = message;
    else if (!text.includes(message)) text += `${relation === 'Caused by' ? ':' : ';'} ${message}`;
  }
  return shortened(text, MAX_TEXT_LENGTH);
}

/** An error's text as a record keeps it. */
export function storedError(text: string): string {
  // A copy, since a slice would keep the whole text alive.
  return structuredClone(fitted(text, MAX_STORED_LENGTH, MAX_STORED_BYTES));
}

/**
 * Shortens the text until it takes no more than `maxBytes` in JSON, where an escaped character
 * takes up to six bytes.
 */
export function fitted(text: string, maxLength: number, maxBytes: number): string {
  for (let length = maxLength; ; length = Math.floor(length * 0.9)) {
    const cut = shortened(text, length);
    if (Buffer.byteLength(JSON.stringify(cut)) <= maxBytes) return cut;
  }
}

/**
 * The stacks of the error, of its causes and of an `AggregateError`'s members, in 8 KB at most.
 * Other properties are left out, since they may hold secrets.
 */
export function stackText(thrown: unknown): string {
  const parts = unfold(thrown).map(({ error, relation }) => {
    const [message, stack] = [messageOf(error), messageOf(propertyOf(error, 'stack') ?? '')];
    const whole = stack.includes(message) ? stack : `${message}\n${stack}`.trim();
    return relation === undefined ? whole : `${relation}: ${whole}`;
  });
  return fitted(parts.join('\n'), MAX_STACK_BYTES, MAX_STACK_BYTES);
}

/**
 * The class of what was thrown, its code or HTTP status, and the first frame of its stack. The
 * result leaves out the message, and also the frame's folder, which may differ between replicas.
 */
export function originOf(thrown: unknown): string {
  const className =
    thrown === undefined || thrown === null
      ? undefined
      : propertyOf(propertyOf(thrown, 'constructor'), 'name');
  const [stack, message] = [propertyOf(thrown, 'stack'), messageOf(thrown)];
  // A message may quote another stack.
  const lines = typeof stack === 'string' ? stack.replace(message, '').split('\n') : [];
  const frame = lines.find((line) => FRAME.test(line))?.trim();
  const place = frame?.slice(0, MAX_TEXT_LENGTH).replace(/^(at (?:[^(/\\]* \()?).*[/\\]/, '$1');
  const origin = [
    typeof className === 'string' ? className : typeof thrown,
    ...codesOf(thrown),
    place,
  ];
  return structuredClone(
    fitted(origin.filter(Boolean).join(' '), MAX_ORIGIN_BYTES, MAX_ORIGIN_BYTES),
  );
}

/**
 * Libraries that wrap an error keep it as `cause` or as `original`, and HTTP clients keep the
 * `response`.
 */
function codesOf(thrown: unknown): string[] {
  const holders = causesOf(thrown).flatMap((error) => [
    error,
    propertyOf(error, 'original'),
    propertyOf(error, 'response'),
  ]);
  const firstOf = (properties: string[], pattern: RegExp): string[] =>
    holders
      .flatMap((holder) => properties.map((property) => propertyOf(holder, property)))
      .filter((value) => typeof value === 'string' || typeof value === 'number')
      .map(String)
      .filter((text) => pattern.test(text))
      .slice(0, 1);
  return [
    ...new Set([...firstOf(['code'], CODE), ...firstOf(['status', 'statusCode'], HTTP_STATUS)]),
  ];
}

export function isAbort(thrown: unknown): boolean {
  return propertyOf(thrown, 'name') === 'AbortError';
}

/** Logs the line, and then the error object itself, as Nest's scheduler does. */
export function logFailure(log: Log, line: string, thrown: unknown): void {
  log.error(line);
  if (typeof propertyOf(thrown, 'stack') !== 'string') return;
  // A logger prints an error's text as it is. So if the text has characters that could steer a
  // terminal, an escaped copy is logged in place of the error.
  const lines = stackText(thrown).split(/\r?\n/);
  const escaped = lines.map((each) => each.split('\t').map(printable).join('\t'));
  const isPlain = escaped.every((each, index) => each === lines[index]);
  log.error(isPlain ? (thrown as Error) : escaped.join('\n'));
}

/** What was thrown, its `cause`, the cause of that, and so on. */
export function causesOf(thrown: unknown): unknown[] {
  const chain: unknown[] = [];
  for (let error = thrown; error && chain.length < MAX_NESTED; error = propertyOf(error, 'cause')) {
    chain.push(error);
  }
  return chain;
}

interface Nested {
  readonly error: unknown;
  readonly relation?: 'Caused by' | 'Among them';
}

function unfold(thrown: unknown): Nested[] {
  const found: Nested[] = [];
  const visit = (error: unknown, relation?: Nested['relation']): void => {
    if (found.length >= MAX_NESTED || found.some((each) => each.error === error)) return;
    found.push({ error, relation });
    const [members, cause] = [propertyOf(error, 'errors'), propertyOf(error, 'cause')];
    for (const member of Array.isArray(members) ? members.slice(0, MAX_NESTED) : []) {
      visit(member, 'Among them');
    }
    if (cause !== undefined && cause !== null) visit(cause, 'Caused by');
  };
  visit(thrown);
  return found;
}

/** Anything can be thrown, even an object whose getters throw. */
export function propertyOf(thrown: unknown, property: string | symbol): unknown {
  try {
    return Reflect.get(Object(thrown) as object, property);
  } catch {
    return undefined;
  }
}

export function messageOf(thrown: unknown): string {
  const message = propertyOf(thrown, 'message') ?? thrown;
  if (typeof message === 'string') return message;
  try {
    return inspect(thrown, { depth: 1 });
  } catch {
    return 'an error that cannot be read';
  }
}
