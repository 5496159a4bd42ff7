import type * as v from 'valibot';
import type { Output } from './output';
import type { Target } from './target';

export interface Flag<T = unknown> {
  readonly help: string;
  /** What the help calls the flag's value. A flag that has no `value` is a switch. */
  readonly value?: string;
  readonly short?: string;
  readonly schema: v.GenericSchema<unknown, T>;
}

export type Flags = Record<string, Flag>;

export interface Invocation<F extends Flags> {
  readonly target: Target;
  /** Empty if no operand was given. */
  readonly operand: string;
  readonly flags: { [K in keyof F]: v.InferOutput<F[K]['schema']> };
  readonly output: Output;
}

export interface Command<F extends Flags = Flags> {
  readonly summary: string;
  readonly details: string;
  readonly operand?: 'job' | 'file';
  readonly isOperandOptional?: boolean;
  /** The flags that name many jobs, one of which may stand in the operand's place. */
  readonly instead?: readonly string[];
  readonly flags: F;
  /** Gives the exit code. */
  run(invocation: Invocation<F>): Promise<number>;
}

/** Infers the types of the flags that `run` gets from their schemas. */
export function command<F extends Flags>(definition: Command<F>): Command {
  return definition;
}
