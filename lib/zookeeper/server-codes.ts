/** The server's numeric flags and error codes, for both the native and the socket client. */
import { type CreateMode, type Ending, ZkError, type ZkErrorCode } from './protocol';

export const CREATE_FLAGS: Record<CreateMode, number> = {
  persistent: 0,
  ephemeral: 1,
  'persistent-sequential': 2,
  'ephemeral-sequential': 3,
};

/** Any other code leaves the outcome unknown and the connection in doubt. */
const DEFINITE: Partial<Record<number, ZkErrorCode>> = {
  [-6]: 'too-old', // unimplemented
  [-8]: 'refused', // bad arguments
  [-101]: 'no-node',
  [-102]: 'no-auth',
  [-103]: 'bad-version',
  [-108]: 'refused', // a child of an ephemeral node
  [-110]: 'exists',
  [-111]: 'not-empty',
  [-114]: 'refused', // invalid ACL
  [-120]: 'local-session',
  [-125]: 'quota',
  [-127]: 'throttled',
};
const SESSION_EXPIRED = -112;
const AUTH_FAILED = -115;
const AUTH_REQUIRED = -124;
/** Connection loss, a timeout, a client that is closed or closing, a session that has moved. */
const CONNECTION_LOST = new Set([undefined, -4, -7, -9, -116, -118]);

export function codeOf(serverCode: number): ZkErrorCode {
  return DEFINITE[serverCode] ?? 'disconnected';
}

export function errorOf(code: number, path: string): ZkError {
  return new ZkError(codeOf(code), path, code);
}

/**
 * A stat's `childVersion` counts both the creations and the deletions of children, in 32 bits.
 * `childCount` is the creations less the deletions, so the sum of the two is twice the creations.
 */
export function createdCountOf(childVersion: number, childCount: number): number {
  return ((childVersion >>> 0) + childCount) / 2;
}

export function isAuthFailure(code: number | undefined): boolean {
  return code === AUTH_FAILED || code === AUTH_REQUIRED;
}

/** How a connection has ended, judged by the code of a call that had no definite outcome. */
export function endingOf(code: number | undefined): [cause: Ending, detail: string] {
  if (CONNECTION_LOST.has(code)) return ['broken', 'the connection broke'];
  if (code === SESSION_EXPIRED) return ['expired', 'the session has expired'];
  if (!isAuthFailure(code)) return ['rebuffed', `it answered with error ${code}; see its log`];
  return [
    'refused',
    'it demands authentication. Set "sasl" (ZK_SASL) to a user:password for DIGEST-MD5, or "auth" (ZK_AUTH) if it enforces digest. Kerberos is not supported',
  ];
}
