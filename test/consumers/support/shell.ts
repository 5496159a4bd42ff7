import { exec } from 'node:child_process';

/** Gives what the command printed, which is also in the error if it fails. */
export function shell(cwd: string, command: string, env = {}): Promise<string> {
  const options = { cwd, env: { ...process.env, NODE_ENV: undefined, NO_COLOR: '1', ...env } };
  return new Promise((resolve, reject) => {
    exec(command, { ...options, maxBuffer: Infinity }, (error, stdout, stderr) =>
      error ? reject(new Error(`${error.message}\n${stdout}`)) : resolve(stdout + stderr),
    );
  });
}
