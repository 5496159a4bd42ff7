import type { Replica } from '../replica';
import { inCleanContext } from '../support/async-context';
import { Restarts } from '../support/restarts';
import { resultOf } from '../support/results';
import { shortened } from '../support/text';
import type { AroundRun, LeaderTerm } from '../zk-leader.options';
import { callAround } from './around-run';
import type { Gate } from './gate';

const MAX_NAME_LENGTH = 100;

/** A `whileLeader` task: started in each term, and again within it after each throw. */
export class TermTask {
  private term: { readonly token: number; readonly ended: AbortController } | undefined;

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
    this.term = { token, ended: new AbortController() };
    void this.run(this.term);
  };

  private endTerm(): void {
    const { term } = this;
    this.term = undefined;
    this.replica.reportFailure(this, undefined);
    term?.ended.abort();
  }

  private async run({ token, ended }: NonNullable<TermTask['term']>): Promise<void> {
    const { replica, task } = this;
    const name = shortened(task.name.replace(/^bound /, ''), MAX_NAME_LENGTH);
    const restarts = new Restarts(replica, 'A whileLeader task').on('change', () => {
      const { failure, startedAtMs: startedAt } = restarts;
      if (this.term?.ended !== ended) return;
      replica.reportFailure(this, failure && { ...failure, name, startedAt });
    });
    const start = (signal: AbortSignal): Promise<unknown> => {
      const term = { signal, fencingToken: token };
      const work = (): Promise<unknown> =>
        callAround(this.aroundRun, term, () => resultOf(task, term));
      return inCleanContext(() => this.gate.admit(work));
    };
    const hasReturned = await restarts.run(ended.signal, () => replica.leadership.isLeader, start);
    if (this.term?.ended !== ended) return;
    if (hasReturned) replica.reportFailure(this, undefined);
    // The term is in doubt. The next `change` of the leadership says whether the term goes on.
    else this.endTerm();
  }
}
