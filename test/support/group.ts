import { randomUUID } from 'node:crypto';
import { until } from '../../scripts/wait';
import { doubledTicks, fallenTokens, overlappingRuns, twoMasters } from './history';
import { Inspector } from './inspector';
import { Link } from './link';
import { ReplicaProcess } from './replica-process';

/** Replicas of one app, as real processes, in a group of their own. */
export class Group {
  readonly name = `test-${randomUUID().slice(0, 8)}`;
  readonly root = `/zk-leader/${this.name}`;
  readonly replicas: ReplicaProcess[] = [];
  private readonly links: Link[] = [];
  private readonly inspectors: Inspector[] = [];

  /** `defaults` is the config of `fixtures/replica.ts`, for every replica. */
  constructor(
    readonly connect: string,
    readonly defaults: any = {},
  ) {}

  /** With `linked`, the replica reaches ZooKeeper through a `link` of its own, with those fields. */
  async add({ env, execArgv, wrapper, ...own }: any = {}): Promise<ReplicaProcess> {
    const { linked, ...config } = { ...this.defaults, ...own };
    const link = linked && (await new Link(Number(this.connect.split(':')[1])).open());
    if (link) Object.assign(link, linked);
    const id = `r${this.replicas.length}`;
    const options = {
      name: this.name,
      connect: (link || this).connect,
      id,
      ...this.defaults.options,
      ...own.options,
    };
    const replica = new ReplicaProcess(id, { ...config, options }, { env, execArgv, wrapper });
    this.replicas.push(replica);
    if (link) this.links.push((replica.link = link));
    return replica.ready();
  }

  /** One after another, so that the first is master and the rest follow in order. */
  async addMany(count: number, config?): Promise<ReplicaProcess[]> {
    const added = [];
    while (added.length < count) {
      added.push(await this.add(config));
      await until(() => added.at(-1).last('state')?.master);
    }
    return added;
  }

  /** Waits until each replica places shards among them all. */
  async placed() {
    const count = ({ jobs }) => jobs.replica.view.placement.size;
    for (const replica of this.replicas)
      await until(async () => (await replica.run(count)) === this.replicas.length);
  }

  /** Waits for a master other than the given ones. */
  master(...not: ReplicaProcess[]): Promise<ReplicaProcess> {
    return until(() => this.replicas.find((replica) => replica.isLeader && !not.includes(replica)));
  }

  get events() {
    return this.replicas.flatMap(({ events }) => events).toSorted((a, b) => a.at - b.at);
  }

  all(type, job?) {
    return this.replicas
      .flatMap((replica) => replica.all(type, job))
      .toSorted((a, b) => a.at - b.at);
  }

  /** Waits for that many further starts, and gives them. */
  async nextStarts(count, job?) {
    const seen = this.all('start', job).length;
    await until(() => this.all('start', job).length >= seen + count);
    return this.all('start', job).slice(seen, seen + count);
  }

  inspector(options?): Inspector {
    const inspector = new Inspector({ connect: this.connect, ...options });
    this.inspectors.push(inspector);
    return inspector;
  }

  /** Breaches of guarantees 1 to 4. */
  violations(): string[] {
    const { events } = this;
    return [twoMasters, fallenTokens, doubledTicks, overlappingRuns].flatMap((check) =>
      check(events),
    );
  }

  async dispose() {
    for (const replica of this.replicas) replica.signalHost('SIGKILL');
    for (const link of this.links) link.close();
    await Promise.all([
      ...this.replicas.map(({ exited }) => exited),
      ...this.inspectors.map((inspector) => inspector.close()),
    ]);
  }
}
