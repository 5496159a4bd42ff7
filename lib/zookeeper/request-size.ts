import { SERVER_MAX_BYTES } from './limits';
import type { Request } from './protocol';
import { lengthOf } from './socket/jute';
import { exchangeOf } from './socket/requests';

const XID_BYTES = 4;

/**
 * The length that the server compares with its limit. The native client and the socket client send
 * the same bytes.
 */
export function requestBytes(request: Request): number {
  const [fields] = exchangeOf(request);
  return XID_BYTES + lengthOf(fields);
}

/** Whether the request is so long that the server would hang up. */
export function isTooLarge(request: Request): boolean {
  return requestBytes(request) > SERVER_MAX_BYTES;
}
