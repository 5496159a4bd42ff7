import { hash } from 'node:crypto';

const PLAIN = /^\w[\w.-]{0,63}$/;

export function shortHash(text: string, length: number): string {
  // As UTF-8, all lone surrogates would hash alike.
  return hash('sha256', Buffer.from(text, 'utf16le'), 'base64url').slice(0, length);
}

/**
 * One path segment for any text. It has at most 64 ASCII characters, so that the list of a full
 * group's schedules stays under 7 MB.
 */
export function nodeName(text: string): string {
  if (PLAIN.test(text)) return text;
  return `${readablePart(text)}~${shortHash(text, 22)}`;
}

export function pathIn(folder: string, name: string): string {
  return `${folder}/${nodeName(name)}`;
}

/**
 * Gives a test on path segments. The segment of every text that begins with `prefix` passes the
 * test, and few other segments do.
 */
export function segmentFilter(prefix: string): (segment: string) => boolean {
  const start = readablePart(prefix);
  return (segment) => segment.startsWith(segment.includes('~') ? start : prefix);
}

function readablePart(text: string): string {
  return text.replace(/[^\w-]+/g, '_').slice(0, 32);
}
