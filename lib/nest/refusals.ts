/** A `NotMasterError` in the form that each transport passes on to its client. */
import { type ExecutionContext, ServiceUnavailableException } from '@nestjs/common';
import type { NotMasterError } from './not-master.error';

const MESSAGE = 'This replica is not the master. Try again.';
const RETRY_AFTER_SECONDS = '1';
const GRPC_UNAVAILABLE = 14;

type Exception = new (payload: object) => Error;

export function refusalFor(context: ExecutionContext, error: NotMasterError): Error {
  const payload = { status: 'error', name: error.name, message: MESSAGE };
  const wrapped = (type: Exception | undefined, fields?: object): Error =>
    type ? Object.assign(new type({ ...payload, ...fields }), { cause: error }) : error;
  switch (context.getType()) {
    case 'http': {
      // Express and Fastify both have this method.
      const response = context.switchToHttp().getResponse<{ header(...pair: string[]): void }>();
      response.header('Retry-After', RETRY_AFTER_SECONDS);
      return new ServiceUnavailableException(MESSAGE);
    }
    case 'rpc':
      return wrapped(rpcException(), { code: GRPC_UNAVAILABLE });
    case 'ws':
      return wrapped(wsException());
    default:
      return error;
  }
}

// Nest's filters hide any error but the transport's own exception behind "Internal server error".
// Each package's name is spelt out in a `require` inside a `try`, so that a bundler takes the app's
// own copy of the package, and does without the package if the app lacks it.

function rpcException(): Exception | undefined {
  try {
    return (require('@nestjs/microservices') as { RpcException: Exception }).RpcException;
  } catch {
    return undefined;
  }
}

function wsException(): Exception | undefined {
  try {
    return (require('@nestjs/websockets') as { WsException: Exception }).WsException;
  } catch {
    return undefined;
  }
}
