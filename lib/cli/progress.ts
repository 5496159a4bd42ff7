const REDRAW_MS = 100;
const CLEAR_LINE = '\r\x1b[K';

/**
 * A line of progress that is redrawn in place on standard error. It is shown only if that is a
 * terminal.
 */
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
