import { createInterface } from 'node:readline/promises';
import type { Action, ActionContext, Outcome, Question } from '../actions/action';
import { takeCount } from '../status/census';
import { CliError } from './exit';
import { toggle } from './flags';
import { formatTime } from './format';
import { Progress } from './progress';
import type { OperatorSession } from './session';

export const YES = toggle('do not ask', 'y');

/** Asks before an action that cannot be undone. Throws unless the operator agrees. */
async function confirm(question: string): Promise<void> {
  if (!process.stdin.isTTY) {
    throw new CliError('usage', `${question} There is no terminal to ask: pass --yes.`);
  }
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await new Promise<string>((resolve) => {
    const decline = (): void => resolve('');
    terminal.on('close', decline).question(`${question} [y/N] `).then(resolve, decline);
  });
  terminal.close();
  if (!/^y(es)?$/i.test(answer.trim())) throw new CliError('failed', 'Nothing was changed.');
}

/** Asks the action's question, unless `yes` is set, and performs what was agreed to. */
export async function act<Request, Result>(
  session: OperatorSession,
  action: Action<Request, Result>,
  wanted: Request,
  yes: boolean | undefined,
): Promise<Outcome & Result> {
  const { access, admin } = session;
  const progress = new Progress();
  const context: ActionContext = {
    access,
    admin,
    async schedulesOf(handler) {
      const { tallies } = await session.persist(() => takeCount(access));
      return tallies.find(({ name }) => name === handler)?.schedules ?? 0;
    },
    onProgress: (done, total) => progress.show('Done with', done, total),
  };
  const proposal = yes ? { request: wanted } : await session.guard(action.propose(context, wanted));
  if ('outcome' in proposal) return proposal.outcome;
  if (proposal.question) await confirm(wordsOf(proposal.question));
  return session.guard(action.perform(context, proposal.request)).finally(() => progress.clear());
}

function wordsOf({ text, effect }: Question): string {
  const parts = text.map((part) => (typeof part === 'number' ? formatTime(new Date(part)) : part));
  return `${parts.join('')} ${effect}`;
}
