import { lookup } from 'node:dns/promises';
import { isIP } from 'node:net';

/**
 * Turns host names into addresses, anew for each connection and in turn when there are several.
 * The C client would look a name up on every I/O turn, blocking.
 */
export class Resolver {
  private readonly lookups = new Map<string, Promise<string[]>>();
  private readonly turns = new Map<string, number>();

  async resolve(host: string): Promise<string> {
    if (isIP(host)) return host;
    // A lookup cannot be cancelled, so one that outlasts its caller serves the next.
    const addresses = await (this.lookups.get(host) ?? this.lookUp(host));
    const turn = this.turns.get(host) ?? 0;
    this.turns.set(host, turn + 1);
    return addresses[turn % addresses.length]!;
  }

  private lookUp(host: string): Promise<string[]> {
    const addresses = lookup(host, { all: true })
      .then((found) => found.map(({ address }) => address).toSorted())
      .finally(() => this.lookups.delete(host));
    this.lookups.set(host, addresses);
    return addresses;
  }
}
