/**
 * Schemas for settings as people type them, and errors that name the option, the value and the fix.
 */
import { inspect } from 'node:util';
import * as v from 'valibot';
import { InvalidRequestError } from './call-errors';
import { printable, shortened } from './text';

/** Without the spaces, line ends and quotes that a `.env` file or a shell may leave. */
export function unquoted(text: string): string {
  return text.trim().replace(/^(["'`])(.*)\1$/s, (_, __, inner: string) => inner.trim());
}

/** Text is cleaned and then read by `read`; blank text and null count as not set. */
export function typed<T>(
  schema: v.GenericSchema<unknown, T>,
  read: (text: string) => unknown = (text) => text,
): v.GenericSchema<unknown, T> {
  const clean = (value: unknown): unknown => {
    if (typeof value !== 'string') return value ?? undefined;
    return unquoted(value) === '' ? undefined : read(unquoted(value));
  };
  return v.pipe(v.unknown(), v.transform(clean), schema);
}

const asNumber = (text: string): unknown =>
  /^-?\d[\d_]*$/.test(text) ? Number(text.replaceAll('_', '')) : text;

export function integer(
  min: number,
  max: number,
  unit = '',
): v.GenericSchema<unknown, number | undefined> {
  const tooSmall = ({ input }: { input: number }): string => {
    const meant = input * 1000;
    const hint = unit && meant >= min ? ` It is in ${unit}; did you mean ${meant}?` : '';
    return `below the minimum of ${min}.${hint}`;
  };
  const number = v.pipe(
    v.number(`not a number${unit && ` of ${unit}`}.`),
    v.minValue(min, tooSmall),
    v.maxValue(max, `above the maximum of ${max}.`),
    v.integer('not a whole number.'),
  );
  return typed(v.optional(number), asNumber);
}

export function milliseconds(
  min: number,
  max: number,
): v.GenericSchema<unknown, number | undefined> {
  return integer(min, max, 'milliseconds');
}

export function choice<const T extends string>(
  ...choices: T[]
): v.GenericSchema<unknown, T | undefined> {
  const message = `not one of ${choices.map((name) => `'${name}'`).join(', ')}.`;
  return typed(v.optional(v.picklist(choices, message)), (text) => text.toLowerCase());
}

export const flag = typed(
  v.optional(
    v.union(
      [
        v.boolean(),
        v.pipe(v.union([v.string(), v.number()]), v.transform(String), v.parseBoolean()),
      ],
      'not true or false.',
    ),
  ),
);

export function text(maxLength: number): v.GenericSchema<unknown, string | undefined> {
  const fits = (value: string): boolean =>
    value.length <= 2 * maxLength && Array.from(value).length <= maxLength;
  return v.optional(
    v.pipe(
      v.string('not text.'),
      v.check(fits, `longer than the limit of ${maxLength} characters.`),
    ),
  );
}

export const NAME = v.pipe(
  text(200),
  v.check((name) => name !== '', 'empty.'),
);

export const SIGNAL = v.optional(v.instance(AbortSignal, 'not an AbortSignal.'));

type Fields = Record<string, v.GenericSchema<unknown, unknown>>;

/** The words that an error's message begins with, or a function that makes them when needed. */
type Subject = string | (() => string);

function refuseFor(subject: Subject, field: string, problem: string): never {
  throw new InvalidRequestError(
    field,
    `${typeof subject === 'string' ? subject : subject()}: ${problem}`,
  );
}

export function objectOf(subject: Subject, options: unknown): object {
  const isObject = typeof options === 'object' && options !== null && !Array.isArray(options);
  return isObject ? options : refuseFor(subject, 'options', 'the options must be an object.');
}

/** Checks each field, and refuses unknown ones. The values of `secret` fields are never shown. */
export function parseOptions<T extends Fields>(
  subject: Subject,
  fields: T,
  input: unknown,
  secret: (name: string, value: unknown) => boolean = () => false,
): { [K in keyof T]: v.InferOutput<T[K]> } {
  const given = objectOf(subject, input);
  const refuse = (field: string, problem: string): never => refuseFor(subject, field, problem);
  const unknown = Object.keys(given).find((name) => !Object.hasOwn(fields, name));
  if (unknown !== undefined) {
    const known = Object.keys(fields).join(', ');
    refuse(unknown, `${JSON.stringify(unknown)} is not an option. The options are ${known}.`);
  }
  const output: Record<string, unknown> = {};
  for (const name in fields) {
    const value: unknown = Reflect.get(given, name);
    const result = v.safeParse(fields[name]!, value, { abortPipeEarly: true });
    if (!result.success) {
      const shown = secret(name, value) ? '(hidden)' : show(value);
      refuse(name, `"${name}" is ${shown}, ${result.issues[0].message}`);
    }
    output[name] = result.output;
  }
  return output as { [K in keyof T]: v.InferOutput<T[K]> };
}

export function show(value: unknown): string {
  const limits = { depth: 0, breakLength: Infinity, maxStringLength: 80, maxArrayLength: 5 };
  return printable(shortened(inspect(value, limits), 100));
}

const NAMED = { name: v.nonOptional(NAME, 'not text.') };

/** Checks a name that was passed to a service. An error's message begins with `noun`. */
export function checkName(noun: string, name: unknown): void {
  parseOptions(() => `${noun} ${show(name)}`, NAMED, { name });
}
