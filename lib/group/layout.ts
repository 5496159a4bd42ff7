/** Where a group keeps what. docs/znodes.md describes the contents. */
export interface Layout {
  readonly root: string;
  readonly lease: string;
  readonly master: string;
  readonly queue: string;
  readonly members: string;
  readonly jobs: string;
  readonly schedules: string;
  readonly handlers: string;
  readonly tasks: string;
  readonly locks: string;
  readonly commands: string;
  readonly failures: string;
  readonly frames: string;
  readonly usage: string;
  readonly census: string;
}

export function layoutOf(root: string): Layout {
  return {
    root,
    lease: `${root}/lease`,
    master: `${root}/master`,
    queue: `${root}/queue`,
    members: `${root}/members`,
    jobs: `${root}/jobs`,
    schedules: `${root}/schedules`,
    handlers: `${root}/handlers`,
    tasks: `${root}/tasks`,
    locks: `${root}/locks`,
    commands: `${root}/commands`,
    failures: `${root}/failures`,
    frames: `${root}/frames`,
    usage: `${root}/usage`,
    census: `${root}/census`,
  };
}

/** The sequence is a signed 32-bit number, padded to ten characters. */
const ENTRY = /^[\da-f]+-(\d+)-(-?\d{9,10})$/;

/** A queue entry is named `<session>-<turn>-<sequence>`, so a lost reply leaves no stray one. */
export function queueEntryPrefix(session: string, turn: number): string {
  return `${session}-${turn}-`;
}

export function sessionOf(entry: string): string {
  return entry.slice(0, entry.indexOf('-'));
}

/** At the end of its range a server gives one sequence again and again; then the turn decides. */
export function inOrderOfArrival(children: readonly string[]): string[] {
  return children
    .toSorted()
    .flatMap((name) => {
      const [, turn, sequence] = ENTRY.exec(name) ?? [];
      return sequence ? [{ name, turn: Number(turn), sequence: Number(sequence) >>> 0 }] : [];
    })
    .toSorted((a, b) => a.sequence - b.sequence || a.turn - b.turn)
    .map(({ name }) => name);
}
