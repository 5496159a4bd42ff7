import { createInterface } from 'node:readline/promises';
import { CliError } from './exit';
import { toggle } from './flags';

export const YES = toggle('do not ask', 'y');

/** For what cannot be undone. Throws unless the operator agrees. */
export async function confirm(question: string, yes: boolean | undefined): Promise<void> {
  if (yes) return;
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
