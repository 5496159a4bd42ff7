import { messageOf } from './errors';

const MAX_JSON_BYTES = 4096;

/** A user's small value as JSON. It refuses what would not come back as it went in. */
export function smallJson(subject: string, value: unknown): string {
  let size = 0;
  const check = (key: string, item: unknown): unknown => {
    const isLossy =
      typeof item === 'function' ||
      typeof item === 'symbol' ||
      (typeof item === 'number' && !Number.isFinite(item)) ||
      item instanceof Map ||
      item instanceof Set;
    if (isLossy) throw new TypeError(`${key ? JSON.stringify(key) : 'it'} has no form in JSON`);
    // A large value is refused without being walked.
    size += 1 + (typeof item === 'string' ? item.length : 0);
    if (size > MAX_JSON_BYTES) throw new RangeError();
    return item;
  };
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
    throw new Error(`${subject} is ${problem}.`);
  }
}

export function fromJson(json: string | undefined): unknown {
  return json === undefined ? undefined : JSON.parse(json);
}
