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

/** Keeps both ends, since an error's reason is often its last words. */
export function shortened(text: string, maxLength: number): string {
  if (text.length <= maxLength) return text;
  const headLength = Math.ceil((maxLength - 1) / 2);
  return `${text.slice(0, headLength)}…${text.slice(text.length - (maxLength - 1 - headLength))}`;
}

/** For a noun whose plural ends in s. */
export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

export const MAX_LISTED = 20;

/**
 * Lists names for a message. A long list is cut to `MAX_LISTED` names, and says how many there are.
 */
export function listed(names: readonly string[]): string {
  const more = names.length > MAX_LISTED ? ` (${names.length} in all)` : '';
  return (names.slice(0, MAX_LISTED).map(quoted).join(', ') || 'none') + more;
}

/** Compares names without the locale, so that the order is the same on every host. */
export function byName(a: { readonly name: string }, b: { readonly name: string }): number {
  return a.name < b.name ? -1 : 1;
}
