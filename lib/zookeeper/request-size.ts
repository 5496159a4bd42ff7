import { SERVER_MAX_BYTES } from './limits';
import type { Request } from './protocol';
import { lengthOf } from './socket/jute';
import { exchangeOf } from './socket/requests';

const XID_BYTES = 4;

/** The length that the server holds against its limit. Both clients send the same bytes. */
export function requestBytes(request: Request): number {
  const [fields] = exchangeOf(request);
  return XID_BYTES + lengthOf(fields);
}

/** Whether the server would hang up on it. */
export function isTooLarge(request: Request): boolean {
  return requestBytes(request) > SERVER_MAX_BYTES;
}
