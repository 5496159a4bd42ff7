import { lookup } from 'node:dns/promises';
import { isIP } from 'node:net';

/**
 * Turns host names into addresses, anew for each connection and in turn when there are several.
 * The C client would look a name up on every I/O turn, blocking.
 */
export class Resolver {
  private readonly lookups = new Map<string, Promise<string[]>>();
  private readonly turns = new Map<string, number>();

  constructor(private readonly random: () => number) {}

  async resolve(host: string): Promise<string> {
    const addresses = await this.addressesOf(host);
    // Start at a random address, so that the replicas spread over the servers.
    const turn = this.turns.get(host) ?? Math.floor(this.random() * addresses.length);
    this.turns.set(host, turn + 1);
    return addresses[turn % addresses.length]!;
  }

  /** The address that `resolve` gave last. This call does not move on to the next address. */
  async latest(host: string): Promise<string> {
    const addresses = await this.addressesOf(host);
    return addresses[((this.turns.get(host) ?? 1) - 1) % addresses.length]!;
  }

  /** A lookup cannot be cancelled, so a lookup that is still under way serves the next caller. */
  private async addressesOf(host: string): Promise<string[]> {
    return isIP(host) ? [host] : (this.lookups.get(host) ?? this.lookUp(host));
  }

  private lookUp(host: string): Promise<string[]> {
    const addresses = lookup(host, { all: true })
      .then((found) => found.map(({ address }) => address).toSorted())
      .finally(() => this.lookups.delete(host));
    this.lookups.set(host, addresses);
    return addresses;
  }
}
