/** ZooKeeper's encoding: big-endian numbers, and bytes or text after their length. */

/** Text is a `ustring`, a number an `int` and a bigint a `long`. */
export type Field = string | Buffer | number | bigint | boolean;

export class ProtocolError extends Error {}

function sizeOf(field: Field): number {
  if (typeof field === 'number') return 4;
  if (typeof field === 'bigint') return 8;
  return typeof field === 'boolean' ? 1 : 4 + Buffer.byteLength(field);
}

export function lengthOf(fields: readonly Field[]): number {
  return fields.reduce<number>((sum, field) => sum + sizeOf(field), 0);
}

/** Encodes a frame: the total length of the fields, and then the fields. */
export function frameOf(fields: readonly Field[]): Buffer {
  const length = lengthOf(fields);
  const frame = Buffer.allocUnsafe(4 + length);
  let at = frame.writeInt32BE(length);
  for (const field of fields) {
    if (typeof field === 'number') at = frame.writeInt32BE(field, at);
    else if (typeof field === 'bigint') at = frame.writeBigInt64BE(BigInt.asIntN(64, field), at);
    else if (typeof field === 'boolean') at = frame.writeUInt8(Number(field), at);
    else {
      const size =
        typeof field === 'string' ? frame.write(field, at + 4) : field.copy(frame, at + 4);
      at = frame.writeInt32BE(size, at) + size;
    }
  }
  return frame;
}

/** Reads the fields of one frame in order. It throws rather than read past the end. */
export class Reader {
  private at = 0;

  constructor(private readonly frame: Buffer) {}

  int(): number {
    return this.frame.readInt32BE(this.skip(4));
  }

  /** Exact up to 2^53, which zxids and times stay below. */
  long(): number {
    return this.int() * 2 ** 32 + (this.int() >>> 0);
  }

  bigint(): bigint {
    return this.frame.readBigUInt64BE(this.skip(8));
  }

  bytes(): Buffer {
    return this.frame.subarray(this.skip(this.length()), this.at);
  }

  text(): string {
    return this.frame.toString('utf8', this.skip(this.length()), this.at);
  }

  list<T>(item: () => T): T[] {
    const items: T[] = [];
    for (let left = this.length(); left > 0; left--) items.push(item());
    return items;
  }

  /** Gives where the skipped bytes begin. */
  skip(count: number): number {
    if (count < 0 || count > this.frame.length - this.at) {
      throw new ProtocolError('a field that is longer than its frame');
    }
    return (this.at += count) - count;
  }

  /** -1 stands for null. */
  private length(): number {
    const length = this.int();
    if (length < -1) throw new ProtocolError(`a length of ${length}`);
    return Math.max(length, 0);
  }
}
