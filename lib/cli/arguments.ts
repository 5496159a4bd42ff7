import { parseArgs, type ParseArgsConfig } from 'node:util';
import { messageOf } from '../support/errors';
import { quoted } from '../support/text';
import { parseOptions, unquoted } from '../support/validation';
import type { Command, Flags } from './command';
import { COMMANDS } from './commands';
import { CliError, EXIT, PROGRAM } from './exit';
import { COMMON_FLAGS } from './flags';
import { commandHelp, programHelp } from './help';
import { Output } from './output';
import { resolveTarget } from './target';

type Task = () => Promise<number>;

/** Checks everything that was typed, before anything connects. */
export function parseInvocation(args: string[], env: NodeJS.ProcessEnv): Task {
  try {
    return parse(args, env);
  } catch (error) {
    throw new CliError('usage', messageOf(error));
  }
}

function parse(args: string[], env: NodeJS.ProcessEnv): Task {
  const everyFlag = [...COMMANDS.values()].reduce<Flags>(
    (all, { flags }) => ({ ...all, ...flags }),
    COMMON_FLAGS,
  );
  // The first parse is lenient, since the allowed flags are known only once the command is.
  const loose = parseArgs({ args, options: optionsOf(everyFlag), strict: false });
  const secret = ['auth', 'sasl'].find((flag) => flag in loose.values);
  if (secret) {
    throw new Error(
      `Set ZK_${secret.toUpperCase()} instead of --${secret}: other users can read a command line.`,
    );
  }
  if (Object.keys(loose.values).some((flag) => flag.startsWith('tls'))) {
    throw new Error('TLS has no flags. Set ZK_TLS=true, or ZK_TLS_CA_FILE and the like.');
  }
  if (loose.values.version) return print(version());
  const words = loose.positionals.map((word) => unquoted(word).toLowerCase());
  const wantsHelp = loose.values.help === true || words[0] === 'help';
  const name = words[words[0] === 'help' ? 1 : 0];
  if (name === undefined) return wantsHelp ? print(programHelp()) : demandCommand;
  const command = COMMANDS.get(name);
  if (!command) {
    const known = [...COMMANDS.keys()].join(', ');
    throw new Error(`There is no command ${quoted(name)}. The commands are ${known}.`);
  }
  if (wantsHelp) return print(commandHelp(name, command));

  const flags = { ...COMMON_FLAGS, ...command.flags };
  const stray = Object.keys(loose.values).find((flag) => !Object.hasOwn(flags, flag));
  if (stray !== undefined) {
    const known = Object.keys(flags).map((flag) => `--${flag}`);
    throw new Error(`${name} has no option ${quoted(stray)}. It has ${known.join(', ')}.`);
  }
  const { values, positionals } = parseArgs({
    args,
    options: optionsOf(flags),
    allowPositionals: true,
  });
  const operand = operandOf(name, command, positionals.slice(1), values);
  const schemas = Object.entries(flags).map(([flag, { schema }]) => [flag, schema] as const);
  const given = parseOptions(name, Object.fromEntries(schemas), values);
  const target = resolveTarget(name, given as { connect?: string; name?: string }, env);
  return () =>
    command.run({ target, operand, flags: given, output: new Output(given.json === true) });
}

function optionsOf(flags: Flags): ParseArgsConfig['options'] {
  const options = Object.entries(flags).map(([name, { value, short }]) => {
    const type = value === undefined ? 'boolean' : 'string';
    return [name, { type, ...(short && { short }) }] as const;
  });
  return Object.fromEntries(options);
}

function operandOf(
  name: string,
  { operand: noun, isOperandOptional, instead = [] }: Command,
  operands: string[],
  values: object,
): string {
  const [operand = ''] = operands;
  const many = instead.find((flag) => flag in values);
  if (many && operands.length > 0) {
    throw new Error(`${name} takes a ${noun} or --${many}, not both.`);
  }
  if (!noun && operands.length > 0) {
    throw new Error(`${name} takes no argument. The group is named with --name.`);
  }
  // An empty name, such as a shell variable that is not set, must not be taken to mean all jobs.
  if (noun && !many && operand === '' && !(isOperandOptional && operands.length === 0)) {
    const others = instead.map((flag) => `, or pass --${flag}`).join('');
    throw new Error(`Name the ${noun}: ${PROGRAM} ${name} <${noun}>${others}.`);
  }
  if (operands.length > 1) {
    throw new Error(`${name} takes one ${noun}. Quote a name that has spaces.`);
  }
  return operand;
}

function version(): string {
  return (require('../../package.json') as { version: string }).version;
}

function print(text: string): Task {
  return async () => {
    console.log(text);
    return EXIT.ok;
  };
}

async function demandCommand(): Promise<number> {
  console.error(programHelp());
  return EXIT.usage;
}
