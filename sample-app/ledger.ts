import { appendFile, mkdir, readFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Injectable } from '@nestjs/common';

/**
 * A store that refuses late writes, shared by the replicas of one host. In SQL this is
 * `UPDATE ledger SET entry = $1, token = $2 WHERE token <= $2`. Here it is a log in which a line
 * counts only if no line before it has a larger token, so the check and the write are one step.
 */
@Injectable()
export class Ledger {
  // Tokens are comparable within one ZooKeeper, so each has a ledger of its own.
  private readonly folder = process.env.LEDGER_DIR ?? join(tmpdir(), 'zk-leader-sample');
  private readonly file = join(
    this.folder,
    `${process.env.ZK_CONNECT}.log`.replace(/[^\w.]/g, '_'),
  );

  async write(fencingToken: number, entry: string): Promise<void> {
    const line = `${fencingToken} ${entry}`;
    await mkdir(this.folder, { recursive: true });
    await appendFile(this.file, `${line}\n`);
    const lines = (await readFile(this.file, 'utf8')).split('\n');
    const before = lines.slice(0, lines.lastIndexOf(line));
    if (before.some((earlier) => parseInt(earlier) > fencingToken)) {
      throw new Error(`The ledger refused token ${fencingToken}: a later run has written.`);
    }
  }
}
