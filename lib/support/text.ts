import { inspect } from 'node:util';

/** Users' text, safe for one line of a log or a terminal. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

export function quoted(text: string): string {
  return `"${printable(text)}"`;
}

export function shortened(text: string, maxLength: number): string {
  return text.length <= maxLength ? text : `${text.slice(0, maxLength - 1)}…`;
}

/** Anything can be thrown. */
export function messageOf(error: unknown): string {
  const message: unknown = (error as Error | undefined)?.message ?? error;
  return typeof message === 'string' ? message : inspect(error, { depth: 1 });
}
