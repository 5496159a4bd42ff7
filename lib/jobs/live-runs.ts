/**
 * The claims of this replica, from before they are written until their outcome is.
 *
 * Invariant: a run's signal is aborted before its session can have expired.
 */
import type { KeeperLink } from '../keeper/link';
import type { Clock, Instant } from '../support/clock';
import { Deadline } from '../support/deadline';
import type { JobRun } from './job.types';

export interface LiveRun {
  readonly id: string;
  readonly session: string;
  readonly controller: AbortController;
  /** Set while the handler has not returned. */
  handling?: { readonly run: JobRun; readonly ended: Promise<unknown>; isStuck?: boolean };
  /** Resolves when the claim has come to nothing, or its outcome is stored. */
  readonly settled: Promise<void>;
  finish(): void;
}

export class LiveRuns {
  private readonly runs = new Map<string, LiveRun>();
  private readonly deadline: Deadline;
  private claims = 0;

  constructor(
    private readonly link: KeeperLink,
    clock: Clock,
    private readonly holder: string,
  ) {
    const newest = (): Instant | undefined => {
      const { session } = link.deadlines;
      return session?.id === link.sessionId ? session?.until : undefined;
    };
    this.deadline = new Deadline(clock, newest, () =>
      this.abort('the runner was cut off from ZooKeeper'),
    );
    link.on('proven', (until) => this.deadline.extend(until));
    link.on('change', () => {
      if (link.sessionId !== undefined) return;
      this.deadline.clear();
      this.abort("the runner's session has expired");
    });
  }

  get all(): LiveRun[] {
    return [...this.runs.values()];
  }

  has(id: string): boolean {
    return this.runs.has(id);
  }

  newClaimId(): string {
    return `${this.holder}.${++this.claims}`;
  }

  begin(session: string): LiveRun {
    const id = this.newClaimId();
    let settle: () => void;
    const settled = new Promise<void>((resolve) => (settle = resolve));
    const finish = (): void => {
      this.runs.delete(id);
      this.link.setRunning(this.runs.size > 0);
      settle();
    };
    const run: LiveRun = { id, session, controller: new AbortController(), settled, finish };
    this.runs.set(id, run);
    this.link.setRunning(true);
    return run;
  }

  /** Whether the lock of this run is certain to be held right now. */
  isHeld({ session }: LiveRun): boolean {
    return session === this.link.sessionId && this.deadline.holds;
  }

  abort(reason: string, runs = this.all): void {
    for (const { controller } of runs) controller.abort(new DOMException(reason, 'AbortError'));
  }

  dispose(): void {
    this.deadline.clear();
  }
}
