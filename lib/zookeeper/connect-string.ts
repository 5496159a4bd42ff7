import * as v from 'valibot';
import { typed } from '../support/validation';
import { MAX_CHROOT_BYTES } from './limits';
import type { ServerAddress } from './protocol';

export interface Ensemble {
  readonly servers: ServerAddress[];
  /** Empty, or a path with no slash at its end. */
  readonly chroot: string;
}

const DEFAULT_PORT = 2181;
const SERVER = /^(?:(?:zk|zookeeper):\/\/)?(\[[\da-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?(\/.*)?$/i;
/** What ZooKeeper refuses in a path. */
const BAD_PATH = /\/\.{0,2}(\/|$)|[\p{Cc}\u{d800}-\u{f8ff}\u{fff0}-\u{10ffff}]/u;

/**
 * The library itself puts the chroot in front of each path, and does not hand it to a client. So a
 * missing chroot can be created like any other parent.
 */
function parse(connect: string | string[]): Ensemble | undefined {
  const parts = [connect].flat().flatMap((text) => text.split(/[\s,;"']+/));
  const servers: ServerAddress[] = [];
  const chroots = new Set<string>();
  for (const part of parts.filter(Boolean)) {
    const [, host, digits = DEFAULT_PORT, path = ''] = SERVER.exec(part) ?? [];
    const port = Number(digits);
    const chroot = path.replace(/\/$/, '');
    if (host === undefined || port < 1 || port > 65535 || BAD_PATH.test(chroot)) return undefined;
    servers.push({ host: host.replace(/^\[|\]$/g, '').toLowerCase(), port });
    if (chroot) chroots.add(chroot);
  }
  if (servers.length === 0 || chroots.size > 1) return undefined;
  return { servers, chroot: [...chroots].join('') };
}

const MESSAGE = "not a connect string. Write it as 'zk1:2181,zk2:2181', with one /chroot at most.";

export const ConnectString = typed(
  v.optional(
    v.pipe(
      v.union([v.string(), v.array(v.string())], MESSAGE),
      v.transform(parse),
      v.check((ensemble) => ensemble !== undefined, MESSAGE),
      v.check(
        (ensemble) => Buffer.byteLength(ensemble!.chroot) <= MAX_CHROOT_BYTES,
        `with a chroot that is longer than the limit of ${MAX_CHROOT_BYTES} bytes.`,
      ),
    ),
  ),
);
