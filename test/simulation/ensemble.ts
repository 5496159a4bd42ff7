/** The in-memory server as an ensemble behind a network: delays, losses, lag and expiry. */
import { MemoryServer } from '#lib/zookeeper/memory/memory-server';
import { MemoryTree } from '#lib/zookeeper/memory/memory-tree';
import { ZkError } from '#lib/zookeeper/protocol';
import { SESSION_TIMEOUT_MS } from './scenario';
import { Host, Pipe, Process, Timeline } from './timeline';

const WRITES = new Set(['create', 'set', 'delete', 'multi']);
const pathsOf = ({ path, paths, writes }) => paths ?? writes?.map((write) => write.path) ?? [path];
const CLOSE_WAIT_MS = 1000;
const OPERATOR = { session: 'operator', onWatch() {} };

/** One replica's way to the ensemble. */
export class Route {
  cutUntilMs = 0;
  slow = { untilMs: 0, requestMs: 0, replyMs: 0 };
  /** What becomes of the next write to a path that matches `path`. */
  mishap:
    { kind: 'lose-request' | 'lose-reply' | 'late'; path: string; delayMs: number } | undefined;
  session: string | undefined;
  isOnFollower = false;
  reset = () => {};
}

/**
 * Port 0 is the leader. Port 1 is a follower: it answers reads from a copy that trails by `lagMs`,
 * and tells the leader which sessions it has heard from only when the leader pings it.
 */
export class Ensemble extends MemoryServer {
  lagMs = 0;
  /** In all listings. */
  namesListed = 0;
  /** Half a tick: the longest that a server which grants the scenarios' timeout can have. */
  pingEveryMs = SESSION_TIMEOUT_MS / 4;
  /** Each is told of the parts of a batch one by one. */
  onRequest = (_path: string) => {};
  onWrite = (_write) => {};
  /** A request, or the end of a session, has passed the server's limit. */
  onHarm = (_detail: string) => {};
  private readonly follower = new MemoryTree();
  private readonly backlog: (() => void)[] = [];
  private isOnFollower = false;
  private downUntilMs = 0;
  private followerDownUntilMs = 0;
  /** The tickets of the sessions that the follower has heard from since the last ping. */
  private readonly unreported = new Set<any>();
  private readonly expiries = new Map<string, { atMs: number; timeoutMs: number }>();
  private readonly ended = new Set<string>();
  private readonly routes = new Set<Route>();

  constructor(private readonly timeline: Timeline) {
    const host = new Host(timeline);
    // Sessions expire by `touch`, as on a server that has stopped hearing from a client.
    super({
      monoMs: host.monoMs,
      wallMs: host.wallMs,
      after: () => () => {},
      hold: () => () => {},
    });
  }

  connectorFor(route: Route, process: Process) {
    const { timeline } = this;
    this.routes.add(route);
    const arrival = (direction: 'requestMs' | 'replyMs') => () =>
      Math.max(timeline.now, route.cutUntilMs) +
      timeline.random() * 2 +
      (timeline.now < route.slow.untilMs ? route.slow[direction] : 0);

    return (parameters, events) => {
      const up = new Pipe(timeline, arrival('requestMs'));
      const down = new Pipe(timeline, arrival('replyMs'));
      const isOnFollower = parameters.server.port === 1;
      let inner;
      let ticket;
      let isOpen = true;
      let isSilent = false;
      const toClient = (callback) => {
        if (!isSilent) down.push(() => process.deliver(() => isOpen && callback()));
      };
      const breakDown = () => {
        inner?.drop();
        toClient(() => events.ended('broken', 'reset'));
        isSilent = true;
      };
      const ping = () => {
        if (!isOpen) return;
        if (!isSilent) up.push(() => isSilent || this.hear(ticket, isOnFollower));
        process.clock.after(ticket.timeoutMs / 3, ping);
      };

      route.reset = breakDown;
      route.isOnFollower = isOnFollower;
      up.push(() => {
        const downUntilMs = Math.max(this.downUntilMs, isOnFollower ? this.followerDownUntilMs : 0);
        if (timeline.now < downUntilMs || isSilent) return breakDown();
        this.catchUp();
        inner = this.connector(parameters, {
          opened: (granted) => {
            ticket = granted;
            route.session = granted.id;
            // A follower asks the leader before it answers a handshake.
            this.touch(granted);
            toClient(() => (events.opened(granted), ping()));
          },
          changed: (...event) => toClient(() => events.changed(...event)),
          ended: (cause, detail) => toClient(() => events.ended(cause, detail)),
        });
      });

      const serve = (request, resolve, reject) => {
        if (isSilent) return;
        const { mishap } = route;
        const isHit =
          mishap &&
          WRITES.has(request.op) &&
          pathsOf(request).some((path) => new RegExp(mishap.path).test(path));
        if (isHit) {
          route.mishap = undefined;
          isSilent = true;
          if (mishap.kind === 'late')
            timeline.after(mishap.delayMs, () => this.applyAs(ticket.id, request));
          if (mishap.kind !== 'lose-reply') return;
        }
        for (const path of pathsOf(request)) this.onRequest(path);
        this.hear(ticket, isOnFollower);
        this.isOnFollower = isOnFollower;
        inner.send(request).then(
          (result) => toClient(() => resolve(result)),
          (error) => toClient(() => reject(error)),
        );
      };
      return {
        send: (request) =>
          new Promise((resolve, reject) => up.push(() => serve(request, resolve, reject))),
        drop: () => {
          isOpen = false;
          up.push(() => inner?.drop());
        },
        close: () =>
          new Promise((resolve) => {
            isOpen = false;
            process.clock.after(CLOSE_WAIT_MS, () => resolve(false));
            up.push(async () => {
              const isEnded = !isSilent && (await inner?.close());
              down.push(() => process.deliver(() => resolve(isEnded)));
            });
          }),
      };
    };
  }

  /** Every server is down. Sessions get their whole timeout again afterwards. */
  outage(durationMs: number) {
    this.downUntilMs = Math.max(this.downUntilMs, this.timeline.now + durationMs);
    for (const route of this.routes) route.reset();
    for (const expiry of this.expiries.values()) expiry.atMs = this.downUntilMs + expiry.timeoutMs;
  }

  /** What it had yet to tell the leader is lost. */
  killFollower(durationMs: number) {
    this.followerDownUntilMs = Math.max(this.followerDownUntilMs, this.timeline.now + durationMs);
    this.unreported.clear();
    for (const route of this.routes) if (route.isOnFollower) route.reset();
  }

  deleteAll(path: string) {
    for (const child of (this.read('children', path) as string[]) ?? [])
      this.deleteAll(`${path}/${child}`);
    this.applyAs(OPERATOR.session, { op: 'delete', path, version: -1 });
  }

  read(op: 'get' | 'children', path: string): any {
    try {
      return this.tree.apply({ op, path, watch: false }, OPERATOR, 0, 0);
    } catch {
      return undefined;
    }
  }

  protected override execute(request, caller) {
    const { isOnFollower } = this;
    if (!WRITES.has(request.op)) {
      if (isOnFollower && request.op === 'sync') this.catchUp();
      const result: any = (isOnFollower ? this.follower : this.tree).apply(request, caller, 0, 0);
      if (request.op === 'children') this.namesListed += result.length;
      return result;
    }
    try {
      const timeMs = this.clock.wallMs();
      const result = super.execute(request, caller);
      const { zxid } = this;
      this.replicate(() => this.follower.apply(request, caller, zxid, timeMs));
      for (const write of request.writes ?? [request]) this.onWrite(write);
      return result;
    } finally {
      // A server has applied all that came before a write when it answers it.
      if (isOnFollower) this.catchUp();
    }
  }

  protected override hangUpOn(detail, sessions) {
    this.onHarm(detail);
    super.hangUpOn(detail, sessions);
  }

  protected override endSession(id) {
    this.expiries.delete(id);
    this.ended.add(id);
    super.endSession(id);
    this.replicate(() => this.follower.endSession(id));
  }

  protected override dropWatches(caller) {
    super.dropWatches(caller);
    this.follower.dropWatches(caller);
  }

  private applyAs(session: string, request) {
    if (session !== OPERATOR.session && !this.expiries.has(session)) return;
    this.isOnFollower = false;
    try {
      this.execute(request, { ...OPERATOR, session });
    } catch (error) {
      if (!(error instanceof ZkError)) throw error;
    }
  }

  private replicate(change: () => void) {
    this.backlog.push(change);
    if (this.lagMs === 0) return this.catchUp();
    this.timeline.after(this.lagMs, () => {
      for (const due of this.backlog.splice(0, this.backlog.indexOf(change) + 1)) due();
    });
  }

  private catchUp() {
    for (const change of this.backlog.splice(0)) change();
  }

  private hear(ticket, isOnFollower: boolean) {
    const { timeline, unreported, pingEveryMs } = this;
    if (!isOnFollower) return this.touch(ticket);
    if (unreported.size === 0) {
      timeline.at((Math.floor(timeline.now / pingEveryMs) + 1) * pingEveryMs, () => {
        for (const each of unreported) this.touch(each);
        unreported.clear();
      });
    }
    unreported.add(ticket);
  }

  private touch({ id, timeoutMs }) {
    const { timeline } = this;
    // A ping that was on its way does not bring a session back.
    if (this.ended.has(id)) return;
    const known = this.expiries.get(id);
    const atMs = timeline.now + timeoutMs;
    if (known) return void (known.atMs = Math.max(known.atMs, atMs));
    const expiry = { atMs, timeoutMs };
    const check = () =>
      timeline.now < expiry.atMs ? timeline.at(expiry.atMs, check) : this.expire(id);
    this.expiries.set(id, expiry);
    check();
  }
}
