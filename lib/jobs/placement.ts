/** Who owns what, as a function of the group alone, so that all members come to one answer. */
import { shortHash } from '../zookeeper/node-name';

const KEY_LENGTH = 8;

/** How a member knows a job. Members that differ in this, during a deploy, do not share it. */
export type Variant = 'master' | 'spread' | 'disabled' | `${number} shards`;

export function keyOf(name: string, variant: Variant): string {
  return shortHash(`${variant}\n${name}`, KEY_LENGTH);
}

export function parseKeys(jobs: string): Set<string> {
  return new Set(jobs.match(new RegExp(`.{${KEY_LENGTH}}`, 'gs')));
}

export class Placement {
  private readonly rankings = new Map<string, readonly string[]>();
  private readonly seeds: [session: string, seed: number, keys: ReadonlySet<string>][];

  /** `members` has the keys of each queued member, by session. */
  constructor(
    private readonly members: ReadonlyMap<string, ReadonlySet<string>>,
    readonly master: string | undefined,
  ) {
    this.seeds = [...members].map(([session, keys]) => [
      session,
      seedOf(shortHash(session, KEY_LENGTH)),
      keys,
    ]);
  }

  ownerOf(key: string, placement: 'master' | 'spread'): string | undefined {
    if (placement === 'master') {
      const keys = this.master === undefined ? undefined : this.members.get(this.master);
      if (!keys) return undefined;
      if (keys.has(key)) return this.master;
    }
    return this.ranked(key)[0];
  }

  /** Those that have the key, by rendezvous hashing. Part i of a tick goes to the (i mod n)th. */
  ranked(key: string): readonly string[] {
    if (!this.rankings.has(key)) this.rankings.set(key, this.rank(key));
    return this.rankings.get(key)!;
  }

  private rank(key: string): string[] {
    const keySeed = seedOf(key);
    return this.seeds
      .filter(([, , keys]) => keys.has(key))
      .map(([session, seed]) => ({ session, score: mix(seed ^ keySeed) }))
      .toSorted((a, b) => a.score - b.score || (a.session < b.session ? -1 : 1))
      .map(({ session }) => session);
  }
}

function seedOf(key: string): number {
  return Buffer.from(key, 'base64url').readInt32BE();
}

/** Scatters 32 bits. A digest for each pair of job and member would cost a second at the limits. */
function mix(bits: number): number {
  const once = Math.imul(bits ^ (bits >>> 16), 0x9e3779b1);
  const twice = Math.imul(once ^ (once >>> 15), 0x9e3779b1);
  return twice ^ (twice >>> 16);
}
