/** What the page needs of a request and a response, alike on Express and Fastify. */
import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { BadRequestException } from '@nestjs/common';
import * as v from 'valibot';

export interface HttpRequest extends Pick<IncomingMessage, 'headers' | 'socket' | 'url'> {
  readonly params: Record<string, string | undefined>;
}

interface FastifyReply {
  readonly raw: ServerResponse;
  hijack(): void;
  getHeaders(): OutgoingHttpHeaders;
}

export type HttpResponse = ServerResponse | FastifyReply;

/** `no-transform` keeps compression from holding back a stream. */
const COMMON_HEADERS = {
  'cache-control': 'no-store, no-transform',
  'x-content-type-options': 'nosniff',
  'cross-origin-resource-policy': 'same-origin',
};

/** Takes the response over, so that no interceptor or serializer of the app reshapes it. */
export function begin(response: HttpResponse, headers: OutgoingHttpHeaders): ServerResponse {
  const all = { ...response.getHeaders(), ...COMMON_HEADERS, ...headers };
  if (!('hijack' in response)) return response.writeHead(200, all);
  response.hijack();
  return response.raw.writeHead(200, all);
}

export function hostOf({ headers }: HttpRequest): string | undefined {
  return (headers.host ?? headers[':authority']?.toString())?.toLowerCase();
}

/** A parameter that holds JSON. It is read from the URL, since the app may have no query parser. */
export function parameterOf<T>(
  { url = '' }: HttpRequest,
  name: string,
  schema: v.GenericSchema<unknown, T>,
  expected: string,
): T {
  const query = new URLSearchParams(url.includes('?') ? url.slice(url.indexOf('?')) : '');
  const result = v.safeParse(v.pipe(v.string(), v.parseJson(), schema), query.get(name) ?? '{}');
  if (result.success) return result.output;
  throw new BadRequestException(`"${name}" is not the JSON of ${expected}.`);
}
