const REDRAW_MS = 100;
const CLEAR_LINE = '\r\x1b[K';

/** One line on standard error that is drawn again, if that is a terminal. */
export class Progress {
  private drawnAtMs = -Infinity;

  show(verb: string, done: number, total?: number): void {
    if (!process.stderr.isTTY || performance.now() - this.drawnAtMs < REDRAW_MS) return;
    this.drawnAtMs = performance.now();
    process.stderr.write(
      `${CLEAR_LINE}${verb} ${done}${total === undefined ? '' : ` of ${total}`}`,
    );
  }

  clear(): void {
    if (this.drawnAtMs > -Infinity) process.stderr.write(CLEAR_LINE);
    this.drawnAtMs = -Infinity;
  }
}
