import { execFileSync, spawnSync } from 'node:child_process';
import { createInterface } from 'node:readline/promises';

export function hasCommand(name: string): boolean {
  return spawnSync('sh', ['-c', `command -v ${name}`]).status === 0;
}

/** Installs with apt or Homebrew, asking first on a terminal. Otherwise it throws with `advice`. */
export async function installSystemPackages(
  packages: { apt: string[]; brew?: string[] },
  advice: string,
): Promise<void> {
  const sudo = process.getuid?.() === 0 ? [] : ['sudo'];
  const apt = [
    ...sudo,
    'env',
    'DEBIAN_FRONTEND=noninteractive',
    'apt-get',
    '-qq',
    '-o',
    'DPkg::Lock::Timeout=300',
  ];
  let commands: string[][] = [];
  if (hasCommand('apt-get')) {
    commands = [
      [...apt, 'update'],
      [...apt, 'install', '-y', '--no-install-recommends', ...packages.apt],
    ];
  } else if (packages.brew && hasCommand('brew')) {
    commands = [['brew', 'install', ...packages.brew]];
  }
  if (commands.length === 0) throw new Error(advice);

  const plan = commands.map((command) => command.join(' ')).join(' && ');
  if (process.stdin.isTTY) {
    const terminal = createInterface({ input: process.stdin, output: process.stdout });
    const answer = await terminal.question(`Run "${plan}"? [Y/n] `);
    terminal.close();
    if (!/^\s*(y(es)?)?\s*$/i.test(answer)) throw new Error(advice);
  } else {
    console.log(plan);
  }
  for (const [command, ...args] of commands) execFileSync(command!, args, { stdio: 'inherit' });
}
