import { once } from 'node:events';
import { resolveSettings } from '#lib/options';
import { systemClock } from '#lib/support/clock';
import { chooseClient } from '#lib/zookeeper/choose-client';
import { ZkClient } from '#lib/zookeeper/client';
import { clientOn } from '#lib/zookeeper/group-session';
import { Session } from '#lib/zookeeper/session';

function openSession(options, ticket?) {
  const settings = resolveSettings({ name: 'any', client: 'socket', ...options }, {});
  const { connector } = chooseClient(settings, undefined);
  const patient = { ...settings, patienceMs: 3000 };
  const session = new Session(connector, systemClock, patient, Math.random, ticket);
  session.open();
  return session;
}

/** An operator's own client, whose calls wait for a connection. `options` are the module's. */
export class Inspector extends ZkClient {
  readonly request;
  private readonly session;

  constructor(private readonly options) {
    const session = openSession(options);
    const client = clientOn(session, session.send);
    const request = (what) =>
      client.persist(() => session.send(what), new AbortController().signal);
    super(request);
    this.request = request;
    this.session = session;
  }

  async json(path) {
    const data = (await this.get(path))?.data;
    return data ? JSON.parse(data) : undefined;
  }

  async put(path, data) {
    await this.ensure(path);
    return this.set(path, typeof data === 'string' ? data : JSON.stringify(data), -1);
  }

  /** The path and everything under it, parents first. */
  async tree(path) {
    const children = await this.children(path);
    if (!children) return [];
    const below = await Promise.all(children.map((child) => this.tree(`${path}/${child}`)));
    return [path, ...below.flat()];
  }

  /** As `deleteall` in zkCli, but it tries again when members recreate nodes meanwhile. */
  async deleteAll(path) {
    const before = await this.stat(path);
    while (before && (await this.stat(path))?.czxid === before.czxid) {
      const paths = (await this.tree(path)).toReversed();
      await Promise.allSettled(paths.map((each) => this.delete(each, -1)));
    }
  }

  /** Quickly, also for a full group. Each has its data at most. */
  async deleteSchedules(root) {
    const names = (await this.children(`${root}/schedules`)) ?? [];
    while (names.length > 0) {
      const paths = names.splice(-500).map((name) => `${root}/schedules/${name}`);
      const znodes = await this.request({ op: 'get-many', path: root, paths });
      const doomed = paths.flatMap((path, index) => {
        const { dataNode } = JSON.parse(znodes[index].data || '{}');
        return dataNode ? [`${path}/${dataNode}`, path] : path;
      });
      await this.commit({ writes: doomed.map((path) => ({ op: 'delete', path, version: -1 })) });
    }
  }

  /** Ends a member's session from outside. */
  async expire(ticket) {
    const thief = openSession(this.options, ticket);
    await once(thief, 'connected');
    await thief.close();
  }

  close() {
    return this.session.close();
  }
}
