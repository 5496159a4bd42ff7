/**
 * The keeper's newest deadlines, in a nameless file that the keeper shares with its app. An app
 * whose loop is blocked reads no messages, but it can read this file, and so knows that its term is
 * still alive.
 *
 * The app writes one byte after the deadlines, which tells the keeper whether the app holds a lock.
 * That byte changes twice for each lock, and a message would cost far more than the write.
 */
import { randomUUID } from 'node:crypto';
import { openSync, readSync, unlinkSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import type { Deadlines } from './messages';

const SIZE = 512;
const CHECKSUM_BYTES = 4;
const MAX_READS = 3;
const [HOLDING, NOT_HOLDING] = ['1', '0'];

/** Undefined if no folder is writable. */
export function openDeadlineFile(): number | undefined {
  // /dev/shm is in memory, and is writable even in a container whose disk is read-only.
  for (const folder of ['/dev/shm', tmpdir()]) {
    const path = join(folder, `zk-leader-${randomUUID()}`);
    try {
      const descriptor = openSync(path, 'wx+', 0o600);
      unlinkSync(path);
      return descriptor;
    } catch {
      continue;
    }
  }
  return undefined;
}

export function writeDeadlines(descriptor: number, deadlines: Deadlines): void {
  const block = Buffer.alloc(SIZE, ' ');
  block.write(JSON.stringify(deadlines), CHECKSUM_BYTES);
  block.writeUInt32BE(crc32(block.subarray(CHECKSUM_BYTES)));
  try {
    writeSync(descriptor, block, 0, SIZE, 0);
  } catch {
    // On a full disk the app keeps an older deadline. The gate (nest/gate.ts) logs the calls that
    // it skips as a result.
  }
}

export function readDeadlines(descriptor: number): Deadlines {
  const block = Buffer.alloc(SIZE);
  // A read may catch a write halfway.
  for (let read = 0; read < MAX_READS; read++) {
    readSync(descriptor, block, 0, SIZE, 0);
    const content = block.subarray(CHECKSUM_BYTES);
    if (block.readUInt32BE() === crc32(content)) return JSON.parse(content.toString()) as Deadlines;
  }
  return {};
}

export function writeHolding(descriptor: number, isHolding: boolean): void {
  try {
    writeSync(descriptor, isHolding ? HOLDING : NOT_HOLDING, SIZE);
  } catch {
    // Only the first write needs room on the disk. If that write fails, the byte is missing, and
    // the keeper takes the app to hold a lock.
  }
}

export function readHolding(descriptor: number): boolean {
  const byte = Buffer.alloc(1);
  readSync(descriptor, byte, 0, 1, SIZE);
  return byte.toString() !== NOT_HOLDING;
}
