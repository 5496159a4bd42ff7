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

/**
 * A queue entry is named `<session>-<turn>-<sequence>`. A member can find its entry by this prefix,
 * so a `create` whose reply was lost leaves no stray entry.
 */
export function queueEntryPrefix(session: string, turn: number): string {
  return `${session}-${turn}-`;
}

export function sessionOf(entry: string): string {
  return entry.slice(0, entry.indexOf('-'));
}

/**
 * Sorts the queue's entries by sequence. Once a server's counter has reached its end, the server
 * gives the same sequence again and again, and the turn then decides the order.
 */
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
