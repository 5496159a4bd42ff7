import { ForbiddenException } from '@nestjs/common';
import { hostOf, type HttpRequest } from './http';

/**
 * Refuses a request that another site has made a browser send, whatever CORS the app allows. The
 * check goes by `Sec-Fetch-Site` and `Origin`, which no script can set. Browsers send
 * `Sec-Fetch-Site` only over HTTPS and to loopback.
 */
export function demandSameOrigin(request: HttpRequest): void {
  const { 'sec-fetch-site': site, origin } = request.headers;
  const isOwn =
    site === undefined
      ? origin === undefined || origin.replace(/^https?:\/\//, '') === hostOf(request)
      : site === 'same-origin' || site === 'none';
  if (isOwn) return;
  throw new ForbiddenException(
    'Requests from another site are refused. A proxy has to pass on the Host header, or serve HTTPS.',
  );
}

/**
 * A form on another site cannot set a header. So this check protects an action even in a browser
 * that names no origin.
 */
export function demandActionHeader({ headers }: HttpRequest): void {
  if (headers['x-zk-leader-action'] === undefined) {
    throw new ForbiddenException('An action needs the header X-Zk-Leader-Action.');
  }
}
