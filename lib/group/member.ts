/** One replica of the group. */
export interface Member {
  /** A label for people. Nothing depends on its being unique. */
  readonly id: string;
  readonly host: string;
  readonly pid: number;
  readonly metadata: Readonly<Record<string, unknown>>;
}
