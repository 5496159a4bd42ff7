/** Where a group keeps what. docs/znodes.md describes the contents. */
export interface Layout {
  readonly root: string;
  readonly lease: string;
  readonly master: string;
  readonly queue: string;
  readonly members: string;
  readonly jobs: string;
  readonly commands: string;
}

export function layoutOf(root: string): Layout {
  return {
    root,
    lease: `${root}/lease`,
    master: `${root}/master`,
    queue: `${root}/queue`,
    members: `${root}/members`,
    jobs: `${root}/jobs`,
    commands: `${root}/commands`,
  };
}

const ENTRY = /^[\da-f]+-\d+-\d{10}$/;

/** A queue entry is named `<session>-<turn>-<sequence>`, so a lost reply leaves no stray one. */
export function entryPrefix(session: string, turn: number): string {
  return `${session}-${turn}-`;
}

export function sessionOf(entry: string): string {
  return entry.slice(0, entry.indexOf('-'));
}

export function inOrderOfArrival(children: readonly string[]): string[] {
  const sequence = (entry: string): number => Number(entry.slice(-10));
  return children.filter((name) => ENTRY.test(name)).toSorted((a, b) => sequence(a) - sequence(b));
}
