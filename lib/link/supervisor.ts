import type { Deadlines, KeeperHandle, Launcher, ToApp, ToKeeper } from '../keeper/messages';
import { type Cancel, type Clock, within } from '../support/clock';

export interface Supervised {
  /** What a new keeper has to be told. */
  briefing(): ToKeeper[];
  message(message: ToApp): void;
  /** The keeper is gone, and another will be started. */
  down(reason: string, cannotStart: boolean): void;
}

const MAX_PULSE_MS = 500;
/**
 * A keeper that is silent for this long is replaced. This time is well inside a run's deadline,
 * which the next keeper has to extend.
 */
const STUCK_MS = 3000;
const SLOW_START_MS = 30_000;
const MAX_RESTART_DELAY_MS = 5000;
const MAX_FALSE_STARTS = 3;
const EXIT_WAIT_MS = 2000;

/** Keeps one keeper alive, and shows it that the app's event loop is turning. */
export class Supervisor {
  private handle: KeeperHandle | undefined;
  private cancelTimer: Cancel | undefined;
  private readonly pulseMs: number;
  /**
   * How much longer the keeper may stay silent. Each pulse counts this down, so time for which the
   * app was blocked or frozen is left out.
   */
  private patienceMs = 0;
  private restartDelayMs = 0;
  private isHolding = false;
  /** Keepers in a row that have not answered a pulse. */
  private falseStarts = 0;
  /** Set once closing. */
  private onExit: (() => void) | undefined;

  constructor(
    private readonly launcher: Launcher,
    private readonly clock: Clock,
    maxStallMs: number,
    private readonly owner: Supervised,
  ) {
    this.pulseMs = Math.min(MAX_PULSE_MS, maxStallMs / 4);
  }

  start(): void {
    const startedAtMs = this.clock.monoMs();
    const handle: KeeperHandle = this.launcher({
      message: (message) => {
        if (this.handle !== handle) return;
        this.patienceMs = STUCK_MS;
        if (message.type === 'pulse') this.falseStarts = 0;
        this.owner.message(message);
      },
      exited: (reason) => {
        if (this.handle !== handle) return;
        if (this.clock.monoMs() - startedAtMs > MAX_RESTART_DELAY_MS) this.restartDelayMs = 0;
        this.replace(reason);
      },
    });
    this.handle = handle;
    handle.setHolding(this.isHolding);
    this.falseStarts++;
    this.patienceMs = SLOW_START_MS;
    for (const message of this.owner.briefing()) handle.send(message);
    this.pulse();
  }

  send(message: ToKeeper): void {
    this.handle?.send(message);
  }

  setHolding(isHolding: boolean): void {
    if (isHolding !== this.isHolding) this.handle?.setHolding(isHolding);
    this.isHolding = isHolding;
  }

  peek(): Deadlines {
    return this.handle?.peek() ?? {};
  }

  async close(): Promise<void> {
    this.cancelTimer?.();
    const exited = new Promise<void>((resolve) => (this.onExit = resolve));
    if (!this.handle) return;
    this.handle.send({ type: 'close', died: false });
    await within(this.clock, EXIT_WAIT_MS, exited);
    this.handle?.kill();
    await within(this.clock, EXIT_WAIT_MS, exited);
  }

  private pulse(): void {
    if (this.patienceMs <= 0) {
      this.handle?.kill();
      return this.replace('it stopped answering');
    }
    this.patienceMs -= this.pulseMs;
    this.send({ type: 'pulse', epochMs: this.clock.wallMs() - this.clock.monoMs() });
    this.cancelTimer = this.clock.after(this.pulseMs, () => this.pulse());
  }

  private replace(reason: string): void {
    this.cancelTimer?.();
    this.handle = undefined;
    if (this.onExit) return this.onExit();
    this.cancelTimer = this.clock.after(this.restartDelayMs, () => this.start());
    this.restartDelayMs = Math.min(this.restartDelayMs * 2 + 50, MAX_RESTART_DELAY_MS);
    this.owner.down(reason, this.falseStarts >= MAX_FALSE_STARTS);
  }
}
