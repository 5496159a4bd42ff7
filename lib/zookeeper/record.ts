import * as v from 'valibot';
import { UnavailableError } from '../support/call-errors';
import type { Znode } from './protocol';

const FIRST_FORMAT = 1;
/** Only a stored schedule with dates, `L`, `#` or `?` is written in this format. */
export const NEWEST_FORMAT = 2;
/** Taken once, since a scan calls it a million times, and each `v.is` goes through a getter. */
const { is } = v;
const decoded = new WeakMap<Znode, unknown>();

/** What a znode turned out to hold. A `newer` record is never overwritten. */
export type Content<T> =
  | { readonly kind: 'record'; readonly record: T }
  | { readonly kind: 'empty' | 'garbage' | 'newer'; readonly record?: undefined };

/** Translates a record whose form in memory differs from its stored form. */
export interface Codec<T> {
  /** Undefined if the JSON is not a valid record of this kind. */
  read(json: unknown): T | undefined;
  /** Gives the znode's text. */
  readonly write: (record: T) => string;
}

export type Format<T> = v.GenericSchema<unknown, T> | Codec<T>;

/** Accepts any record. It is for a caller that skims records, and checks only those it needs. */
export const UNCHECKED = v.any();

/**
 * A schema only checks the JSON: it allows unknown fields and transforms nothing. So the fields
 * that a later release has added survive a rewrite.
 */
export function decode<T>(schema: Format<T>, data = ''): Content<T> {
  if (data === '') return { kind: 'empty' };
  const json = parsed(data);
  const format = json?.v;
  if (typeof format !== 'number') return { kind: 'garbage' };
  if (format > NEWEST_FORMAT) return { kind: 'newer' };
  const record = 'read' in schema ? schema.read(json) : is(schema, json) && (json as T);
  return record ? { kind: 'record', record } : { kind: 'garbage' };
}

/** Decodes each `Znode` object only once, since a cache may give the same object many times. */
export function decodeOnce<T>(schema: Format<T>, znode?: Znode): T | undefined {
  if (!znode) return undefined;
  if (!decoded.has(znode)) decoded.set(znode, decode(schema, znode.data).record);
  return decoded.get(znode) as T | undefined;
}

/**
 * Gives a test that equals `v.is` with this schema, but looks only at the fields that are present.
 * That takes half the time for a record which has few of its many optional fields.
 */
export function sparseTestOf<Schema extends v.LooseObjectSchema<v.ObjectEntries, undefined>>({
  entries,
}: Schema): (json: unknown) => json is v.InferOutput<Schema> {
  const schemas = new Map(Object.entries(entries));
  const required = [...schemas.keys()].filter((field) => entries[field]!.type !== 'optional');
  return (json): json is v.InferOutput<Schema> => {
    if (typeof json !== 'object' || !json || !required.every((field) => field in json)) {
      return false;
    }
    for (const field in json) {
      const schema = schemas.get(field);
      if (schema && !is(schema, json[field as keyof object])) return false;
    }
    return true;
  };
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

/** The error for a call that needs to understand a record which is in a newer format. */
export function newerFormat(subject: string): Error {
  return new UnavailableError(`${subject} is stored in a newer format; upgrade nestjs-zk-leader.`);
}

function parsed(text: string): { readonly v?: unknown } | undefined {
  try {
    return JSON.parse(text) as { v?: unknown };
  } catch {
    return undefined;
  }
}
