import { types } from 'node:util';
import { InvalidRequestError } from './call-errors';
import { messageOf } from './errors';

export const MAX_JSON_BYTES = 4096;

type Scalar = string | number | boolean | null | undefined | void;

/**
 * What a value of type `T` is after its way through JSON.
 *
 * @example
 * type Stored = AsJson<{ since: Date; ids: number[] }>; // { since: string; ids: number[] }
 */
export type AsJson<T> =
  // Without this step the compiler would not accept a `JobRun<Tenant>` where a `JobRun` is
  // expected.
  T extends infer Value ? FormOf<Value> : never;

type FormOf<T> = unknown extends T
  ? T
  : T extends { toJSON(...args: never[]): infer Form }
    ? MembersAsJson<Form>
    : MembersAsJson<T>;

type MembersAsJson<T> = unknown extends T
  ? T
  : T extends Scalar
    ? T
    : T extends readonly unknown[]
      ? ItemsAsJson<T>
      : { [Key in keyof T as T[Key] extends Function ? MethodKey<T, Key> : Key]: AsJson<T[Key]> };

/**
 * Drops the key of a method, as JSON does. A field of type `any` matches `Function` too, but is
 * kept.
 */
type MethodKey<T, Key extends keyof T> = unknown extends T[Key] ? Key : never;

/**
 * Only a tuple is mapped item by item, since mapping an array of a recursive type would never end.
 */
type ItemsAsJson<T extends readonly unknown[]> = T[number][] extends T
  ? T extends unknown[]
    ? AsJson<T[number]>[]
    : readonly AsJson<T[number]>[]
  : { [Index in keyof T]: AsJson<T[Index]> };

/**
 * Tests for the kinds of object whose content would not come back from JSON, whatever fields or
 * `toJSON` such an object is given.
 */
const OPAQUE: ((value: object) => boolean)[] = [
  (value) => value instanceof Error,
  types.isNativeError,
  types.isArrayBufferView,
  types.isAnyArrayBuffer,
  types.isBoxedPrimitive,
  types.isMap,
  types.isSet,
  types.isRegExp,
  types.isPromise,
];

/** A user's small value as JSON. It refuses what JSON would empty or garble. */
export function smallJson(subject: string, value: unknown, field = 'data'): string {
  let size = 0;
  function check(this: Record<string, unknown>, key: string, form: unknown): unknown {
    if (isLossy(this[key], form) || (form === undefined && Array.isArray(this))) {
      const place = Array.isArray(this) ? `item ${key}` : key ? JSON.stringify(key) : 'it';
      throw new TypeError(`${place} has no form in JSON`);
    }
    // A large value is refused without being walked.
    size += 1 + (typeof form === 'string' ? form.length : 0);
    if (size > MAX_JSON_BYTES) throw new RangeError();
    return form;
  }
  try {
    const json = JSON.stringify(value, check) as string | undefined;
    if (json === undefined) throw new TypeError('it is undefined');
    if (Buffer.byteLength(json) > MAX_JSON_BYTES) throw new RangeError();
    return json;
  } catch (error) {
    const problem =
      error instanceof RangeError
        ? `larger than the limit of ${MAX_JSON_BYTES} bytes of JSON`
        : `not JSON (${messageOf(error).split('\n')[0]})`;
    throw new InvalidRequestError(field, `${subject} is ${problem}.`);
  }
}

/** `form` is what the value's `toJSON` gave, or else the value. */
function isLossy(value: unknown, form: unknown): boolean {
  if (typeof form === 'function' || typeof form === 'symbol') return true;
  if (typeof form === 'number' && !Number.isFinite(form)) return true;
  if (typeof value !== 'object' || value === null) return false;
  // An invalid date gives null.
  if (form === null || form === undefined || isOpaque(value)) return true;
  return typeof form === 'object' && (isOpaque(form) || hidesItsState(form));
}

function isOpaque(value: object): boolean {
  return OPAQUE.some((is) => is(value));
}

/**
 * True for an object that has methods or getters but no visible fields, such as a `WeakMap`, a
 * `Blob` or an instance of a class with only `#private` fields.
 */
function hidesItsState(value: object): boolean {
  if (Array.isArray(value) || Object.keys(value).length > 0) return false;
  for (let each = Reflect.getPrototypeOf(value); each; each = Reflect.getPrototypeOf(each)) {
    const isRoot = Reflect.getPrototypeOf(each) === null;
    if (!isRoot && Reflect.ownKeys(each).some((key) => key !== 'constructor')) return true;
  }
  return false;
}

export function fromJson(json: string | undefined): unknown {
  return json === undefined ? undefined : JSON.parse(json);
}
