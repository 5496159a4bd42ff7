import type { MemberContext } from '../claims/member-context';
import { listLine, LockRecord } from '../group/lock-entries';
import { type Cancel, HOUR_MS } from '../support/clock';
import { quoted } from '../support/text';
import { readRecord } from '../zookeeper/read-records';

const FIRST_WARNING_MS = 10_000;
const MAX_GAP_MS = HOUR_MS;

interface Lock {
  readonly name: string;
  readonly parent: string;
  readonly waiting: readonly { readonly sinceMs: number }[];
}

/**
 * Logs who holds a lock for which callers have waited long. One warning covers all the callers on
 * this replica, and the gaps between warnings grow.
 */
export class WaitWarnings {
  private cancelTimer: Cancel | undefined;
  private gapMs = 2 * FIRST_WARNING_MS;

  constructor(
    private readonly context: MemberContext,
    private readonly lock: Lock,
  ) {}

  start(): void {
    if (!this.cancelTimer) this.lookIn(FIRST_WARNING_MS);
  }

  stop(): void {
    this.cancelTimer?.();
  }

  private lookIn(delayMs: number): void {
    const { clock, log } = this.context;
    this.cancelTimer = clock.after(delayMs, () => {
      this.cancelTimer = undefined;
      const [first] = this.lock.waiting;
      if (!first) return;
      const waitedMs = clock.monoMs() - first.sinceMs;
      if (waitedMs < FIRST_WARNING_MS - 1) return this.lookIn(FIRST_WARNING_MS - waitedMs);
      this.lookIn(this.gapMs);
      this.gapMs = Math.min(3 * this.gapMs, MAX_GAP_MS);
      const subject = `lock ${quoted(this.lock.name)} after ${Math.round(waitedMs / 1000)} s`;
      void this.cause().then((cause) => log.warn(`Still waiting for ${subject}: ${cause}.`));
    });
  }

  private async cause(): Promise<string> {
    const { client } = this.context.records;
    const { parent, waiting } = this.lock;
    try {
      const line = await listLine(client, parent);
      const first = line[0] && (await readRecord(client, `${parent}/${line[0]}`, LockRecord));
      const holder = first ? first.replica : 'another caller';
      return `${quoted(holder)} has it, and ${Math.max(line.length - 1, waiting.length)} wait, ${waiting.length} of them here`;
    } catch {
      return client.connected ? 'another caller has it' : 'ZooKeeper is unreachable';
    }
  }
}
