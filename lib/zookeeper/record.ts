import * as v from 'valibot';

export const FORMAT_VERSION = 1;

/** What a znode turned out to hold. A `newer` record is never overwritten. */
export type Content<T> =
  | { readonly kind: 'record'; readonly record: T }
  | { readonly kind: 'empty' | 'garbage' | 'newer'; readonly record?: undefined };

const Envelope = v.pipe(v.string(), v.parseJson(), v.looseObject({ v: v.number() }));

/** Schemas are loose objects, so that fields from a later release survive a rewrite. */
export function decode<T>(schema: v.GenericSchema<unknown, T>, data = ''): Content<T> {
  if (data === '') return { kind: 'empty' };
  const envelope = v.safeParse(Envelope, data);
  if (!envelope.success) return { kind: 'garbage' };
  if (envelope.output.v > FORMAT_VERSION) return { kind: 'newer' };
  const parsed = v.safeParse(schema, envelope.output);
  return parsed.success ? { kind: 'record', record: parsed.output } : { kind: 'garbage' };
}

export function encode(record: object): string {
  return JSON.stringify({ v: FORMAT_VERSION, ...record });
}

/** The log line for content that cannot be used. */
export function complaintAbout(path: string, { kind }: Content<unknown>): string | undefined {
  if (kind === 'garbage') return `The znode ${path} is unreadable; it will be written anew.`;
  if (kind !== 'newer') return undefined;
  return `The znode ${path} is in a newer format and is left alone. Upgrade nestjs-zk-leader on this replica.`;
}
