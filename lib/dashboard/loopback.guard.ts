import { BlockList, isIP } from 'node:net';
import { type CanActivate, type ExecutionContext, Injectable } from '@nestjs/common';
import { hostOf, type HttpRequest } from './http';

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

const PROXY_HEADERS = ['forwarded', 'x-forwarded-for', 'x-forwarded-host', 'x-real-ip', 'via'];

function isLoopback(address = ''): boolean {
  return isIP(address) !== 0 && LOOPBACK.check(address, isIP(address) === 6 ? 'ipv6' : 'ipv4');
}

/**
 * Admits only this machine: a laptop, an SSH tunnel, `kubectl port-forward`. Do not rely on it
 * behind a proxy on the same host that leaves no trace in the headers.
 *
 * @example
 * ZkLeaderDashboardModule.forRoot({ path: 'jobs', guard: LoopbackGuard })
 */
@Injectable()
export class LoopbackGuard implements CanActivate {
  canActivate(context: ExecutionContext): boolean {
    const request = context.switchToHttp().getRequest<HttpRequest>();
    // Any site can point its own name at 127.0.0.1, so the name has to be a local one too.
    const name = hostOf(request)
      ?.replace(/:\d+$/, '')
      .replace(/^\[(.*)]$/, '$1');
    return (
      isLoopback(request.socket.remoteAddress) &&
      (name === 'localhost' || isLoopback(name)) &&
      PROXY_HEADERS.every((header) => request.headers[header] === undefined)
    );
  }
}
