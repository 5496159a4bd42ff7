import { ProtocolError } from './jute';

/**
 * The first frame is the short answer to the handshake. A server that is not ZooKeeper fails this
 * limit at once.
 */
const MAX_FIRST_FRAME_BYTES = 1024;
/**
 * A stock server takes 1 MB in a znode, but a list of children or a batch of reads may be longer.
 */
const MAX_FRAME_BYTES = 64 * 2 ** 20;
const HEADER_BYTES = 4;

/** Cuts a stream into frames. It holds one frame at most, and checks its length first. */
export class FrameSplitter {
  private readonly header = Buffer.alloc(HEADER_BYTES);
  /** The header or the body that is being filled. */
  private part = this.header;
  private filled = 0;
  private maxBytes = MAX_FIRST_FRAME_BYTES;

  constructor(private readonly onFrame: (frame: Buffer) => void) {}

  push(chunk: Buffer): void {
    for (let at = 0; at < chunk.length;) {
      const copied = chunk.copy(this.part, this.filled, at);
      at += copied;
      this.filled += copied;
      if (this.filled < this.part.length) return;
      const { part } = this;
      this.filled = 0;
      this.part = part === this.header ? this.newBody() : this.header;
      if (part !== this.header) this.onFrame(part);
    }
  }

  private newBody(): Buffer<ArrayBuffer> {
    const length = this.header.readInt32BE();
    if (length < 1 || length > this.maxBytes) throw new ProtocolError(`a frame of ${length} bytes`);
    this.maxBytes = MAX_FRAME_BYTES;
    return Buffer.allocUnsafe(length);
  }
}
