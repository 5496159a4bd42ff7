import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { deflateSync } from 'node:zlib';
import { frameOf } from '#lib/zookeeper/socket/jute';

const bytesOf = (fields) => frameOf(fields).subarray(4);

/** Gives a server that is down these empty znodes, with counters that would take years to reach. */
export function writeSnapshot(server, nodes: Record<string, { version?; childVersion? }>) {
  const [magic, format, noId, sessions, acls, openAcl] = [0x5a4b534e, 2, -1n, 0, 0, -1n];
  const tree = Object.entries({ '': {}, '/zookeeper': {}, ...nodes }).flatMap(
    ([path, { version = 0, childVersion = 0 }]: any) =>
      [path, '', openAcl, 0n, 0n, 0n, 0n, version, childVersion, 0, 0n, 0n] as any[],
  );
  const body = bytesOf([magic, format, noId, sessions, acls, ...tree, '/']);
  // A zlib stream ends with the Adler-32 of its input.
  const checksum = BigInt(deflateSync(body).subarray(-4).readUInt32BE());
  const folder = join(server.folder, 'data/version-2');
  server.wipe();
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, 'snapshot.0'), Buffer.concat([body, bytesOf([checksum, '/'])]));
}
