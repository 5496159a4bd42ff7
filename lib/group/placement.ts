/** Who owns what, as a function of the group alone, so that all members come to one answer. */
import { range } from '../support/lists';
import { Memo } from '../support/memo';
import { shortHash } from '../zookeeper/node-name';

const KEY_LENGTH = 8;

/**
 * How a member has declared a job. Members with different variants, as during a deploy, do not
 * share the job.
 */
export type Variant = 'master' | 'spread' | 'disabled' | `${number} shards`;

export function keyOf(name: string, variant: Variant): string {
  return shortHash(`${variant}\n${name}`, KEY_LENGTH);
}

/** A member that declares the job announces one of these keys. */
export function declaredKeys(name: string): string[] {
  return (['master', 'spread', 'disabled'] as const).map((variant) => keyOf(name, variant));
}

export function parseKeys(text: string): string[] {
  return range(Math.floor(text.length / KEY_LENGTH)).map((index) =>
    text.slice(index * KEY_LENGTH, (index + 1) * KEY_LENGTH),
  );
}

interface Candidate {
  readonly session: string;
  readonly seed: number;
  readonly keys: Set<string>;
  text: string;
}

export class Placement {
  master: string | undefined;
  private readonly members = new Map<string, Candidate>();

  get size(): number {
    return this.members.size;
  }

  /**
   * `members` has the keys of each queued member, by session. Gives the keys whose owner may have
   * changed, or 'all' if the master or the set of members has changed.
   */
  update(members: ReadonlyMap<string, string>, master: string | undefined): string[] | 'all' {
    const isSameGroup =
      master === this.master &&
      members.size === this.members.size &&
      [...members.keys()].every((session) => this.members.has(session));
    this.master = master;
    for (const session of this.members.keys()) {
      if (!members.has(session)) this.members.delete(session);
    }
    const changed = [...members].flatMap(([session, text]) => this.setKeys(session, text));
    return isSameGroup ? changed : 'all';
  }

  /** Undefined while no master is known. */
  masterHas(key: string): boolean | undefined {
    return this.members.get(this.master ?? '')?.keys.has(key);
  }

  /**
   * Where many jobs are announced under one `key`, each job passes its own `seed`, by which the
   * members are ranked.
   */
  ownerOf(key: string, placement: 'master' | 'spread', seed = key): string | undefined {
    const masterHas = placement === 'master' && this.masterHas(key);
    if (masterHas === undefined) return undefined;
    return masterHas ? this.master : this.ranked(key, seed)[0];
  }

  /**
   * The sessions of the n members that have the key, ranked by rendezvous hashing. Shard i of a
   * tick goes to the member at index i mod n.
   */
  ranked(key: string, seed = key): string[] {
    const keySeed = seedOf(seed);
    return [...this.members.values()]
      .filter(({ keys }) => keys.has(key))
      .map((member) => ({ session: member.session, score: mix(member.seed ^ keySeed) }))
      .toSorted((a, b) => a.score - b.score || (a.session < b.session ? -1 : 1))
      .map(({ session }) => session);
  }

  /**
   * Gives the keys that may have changed. Only the stretch of `text` that differs from the member's
   * last text is parsed, which is a single key when one job was added or removed.
   */
  private setKeys(session: string, text: string): string[] {
    const member = this.members.get(session) ?? {
      session,
      seed: seedOf(shortHash(session, KEY_LENGTH)),
      keys: new Set<string>(),
      text: '',
    };
    this.members.set(session, member);
    const old = member.text;
    member.text = text;
    if (old === text) return [];
    const shorter = Math.min(old.length, text.length);
    let [head, tail] = [0, 0];
    while (head < shorter && old.charCodeAt(head) === text.charCodeAt(head)) head++;
    head -= head % KEY_LENGTH;
    while (tail < shorter - head && old.at(-1 - tail) === text.at(-1 - tail)) tail++;
    tail -= tail % KEY_LENGTH;
    const [gone, come] = [old, text].map((each) => parseKeys(each.slice(head, each.length - tail)));
    for (const key of gone!) member.keys.delete(key);
    for (const key of come!) member.keys.add(key);
    return [...gone!, ...come!];
  }
}

function seedOf(key: string): number {
  return Buffer.from(key, 'base64url').readInt32BE();
}

/**
 * A cheap hash of 32 bits. A real digest for each pair of job and member would cost a second in a
 * group of the largest size.
 */
function mix(bits: number): number {
  const once = Math.imul(bits ^ (bits >>> 16), 0x9e3779b1);
  const twice = Math.imul(once ^ (once >>> 15), 0x9e3779b1);
  return twice ^ (twice >>> 16);
}

const shardsKeys = new Memo<string, string>(1000);

/** The members that share the shards of a job announce this key. */
export function shardsKeyOf(name: string, shards: number): string {
  return shardsKeys.get(`${shards} ${name}`, () => keyOf(name, `${shards} shards`));
}
