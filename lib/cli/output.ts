import { printable } from '../support/text';

/** Results go to standard output, as lines for people or as JSON. */
export class Output {
  constructor(readonly isJson: boolean) {}

  print(data: unknown, lines: () => string[]): void {
    console.log(this.isJson ? toJson(data, 2) : lines().join('\n'));
  }
}

/**
 * `JSON.stringify` leaves some control characters unescaped. `printable` escapes them, and its
 * escapes are valid JSON.
 */
export function toJson(data: unknown, indent?: number): string {
  return JSON.stringify(data, undefined, indent).split('\n').map(printable).join('\n');
}
