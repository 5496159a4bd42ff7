import type { Replica } from '../replica';
import { inCleanContext } from '../support/async-context';
import { backoffMs, STAYED_UP_MS } from '../support/backoff';
import type { Cancel } from '../support/clock';
import { errorText, isAbort, logFailure } from '../support/errors';
import { printable } from '../support/text';
import type { AroundRun, LeaderTerm } from '../zk-leader.options';
import { callAround } from './around-run';
import type { Gate } from './gate';

/** A `whileLeader` task: started in each term, and again within it after each throw. */
export class TermTask {
  private term: { readonly token: number; failures: number; end: Cancel } | undefined;

  constructor(
    private readonly replica: Replica,
    private readonly gate: Gate,
    private readonly aroundRun: AroundRun | undefined,
    private readonly task: (term: LeaderTerm) => unknown,
  ) {
    replica.leadership.on('change', this.follow);
    this.follow();
  }

  readonly stop = (): void => {
    this.replica.leadership.off('change', this.follow);
    this.endTerm();
  };

  private readonly follow = (): void => {
    const { leadership } = this.replica;
    const { token } = leadership;
    if (this.term?.token === token) return;
    this.endTerm();
    if (token === undefined || !leadership.isLeader) return;
    this.term = { token, failures: 0, end: () => {} };
    this.start(this.term);
  };

  private endTerm(): void {
    const { term } = this;
    this.term = undefined;
    term?.end();
  }

  private start(term: NonNullable<TermTask['term']>): void {
    const { clock, log, leadership } = this.replica;
    const controller = new AbortController();
    const given = { signal: controller.signal, fencingToken: term.token };
    const startedAtMs = clock.monoMs();
    term.end = () => controller.abort();

    const restart = (): void => {
      if (leadership.isLeader) this.start(term);
      // The term is in doubt, and a change will say what has become of it.
      else this.endTerm();
    };
    const work = (): Promise<unknown> =>
      callAround(this.aroundRun, given, async () => this.task(given));
    inCleanContext(() => this.gate.admit(work)).catch((error: unknown) => {
      const line = `A whileLeader task failed: ${printable(errorText(error))}.`;
      if (controller.signal.aborted) {
        if (!isAbort(error)) logFailure(log, line, error);
        return;
      }
      if (clock.monoMs() - startedAtMs >= STAYED_UP_MS) term.failures = 0;
      const waitMs = backoffMs(++term.failures);
      logFailure(log, `${line} It starts again in ${waitMs / 1000} s.`, error);
      term.end = clock.after(waitMs, restart);
      // What the failed start has left running must not go on beside the next.
      controller.abort();
    });
  }
}
