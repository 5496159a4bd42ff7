import * as v from 'valibot';
import { UnavailableError } from '../support/call-errors';
import type { Znode } from './protocol';

const FIRST_FORMAT = 1;
/** Only a stored schedule with dates, `L`, `#` or `?` has it. */
export const NEWEST_FORMAT = 2;
const Json = v.pipe(v.string(), v.parseJson());
const decoded = new WeakMap<Znode, unknown>();

/** What a znode turned out to hold. A `newer` record is never overwritten. */
export type Content<T> =
  | { readonly kind: 'record'; readonly record: T }
  | { readonly kind: 'empty' | 'garbage' | 'newer'; readonly record?: undefined };

/** For a record whose form in memory is not the one that is stored. */
export interface Codec<T> {
  /** Undefined if the JSON is no such record. */
  read(json: unknown): T | undefined;
  /** Gives the znode's text. */
  readonly write: (record: T) => string;
}

export type Format<T> = v.GenericSchema<unknown, T> | Codec<T>;

/** For a record that will be checked if it is wanted. */
export const UNCHECKED = v.any();

/** Schemas are loose objects that change nothing, so fields from a later release survive a rewrite. */
export function decode<T>(schema: Format<T>, data = ''): Content<T> {
  if (data === '') return { kind: 'empty' };
  const { success, output } = v.safeParse(Json, data);
  const format = success && (output as { v?: unknown } | null)?.v;
  if (typeof format !== 'number') return { kind: 'garbage' };
  if (format > NEWEST_FORMAT) return { kind: 'newer' };
  const record = 'read' in schema ? schema.read(output) : v.is(schema, output) && (output as T);
  return record ? { kind: 'record', record } : { kind: 'garbage' };
}

/** For a znode that a cache may give many times. */
export function decodeOnce<T>(schema: Format<T>, znode?: Znode): T | undefined {
  if (!znode) return undefined;
  if (!decoded.has(znode)) decoded.set(znode, decode(schema, znode.data).record);
  return decoded.get(znode) as T | undefined;
}

export function encode(record: object): string {
  return JSON.stringify('v' in record ? record : { v: FIRST_FORMAT, ...record });
}

/** The log line for content that cannot be used. */
export function complaintAbout(path: string, { kind }: Content<unknown>): string | undefined {
  if (kind === 'garbage') return `The znode ${path} is unreadable; it will be written anew.`;
  if (kind !== 'newer') return undefined;
  return `The znode ${path} is in a newer format and is left alone. Upgrade nestjs-zk-leader on this replica.`;
}

/** For a call that would have to understand such a record. */
export function newerFormat(subject: string): Error {
  return new UnavailableError(`${subject} is stored in a newer format; upgrade nestjs-zk-leader.`);
}
