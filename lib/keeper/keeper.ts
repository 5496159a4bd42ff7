/**
 * Holds the session and runs the election for one app, off that app's event loop.
 *
 * Invariant: the lease is released, and the session closed, only after the app has said so or died.
 */
import type { ElectionContext } from '../election/context';
import { Election } from '../election/election';
import { layoutOf } from '../group/layout';
import { type Cancel, type Clock, within } from '../support/clock';
import { messageOf } from '../support/errors';
import { onceInARow } from '../support/log';
import type { Client } from '../zookeeper/choose-client';
import { groupSession, type GroupSession } from '../zookeeper/group-session';
import { hasCode, ZkError } from '../zookeeper/protocol';
import { Heartbeat } from './heartbeat';
import type { Deadlines, KeeperSettings, Start, ToApp, ToKeeper } from './messages';
import { SessionGuard } from './session-guard';

export interface KeeperHost {
  chooseClient(settings: KeeperSettings): Client;
  readonly clock: Clock;
  readonly random: () => number;
  post(message: ToApp): void;
  /** Leaves the deadlines where the app can read them at any moment. */
  share(deadlines: Deadlines): void;
  /** Whether the app holds a lock right now. True if that cannot be known. */
  isAppHolding(): boolean;
  exit(): void;
}

const THROTTLED =
  'ZooKeeper is overloaded and throttles requests; they are sent again after a wait.';

class Keeper {
  private readonly zookeeper: GroupSession;
  private readonly context: ElectionContext;
  private readonly election: Election;
  private readonly heartbeat: Heartbeat;
  private readonly guard: SessionGuard;
  private readonly appWatches = new Set<string>();
  private readonly maxStallMs: number;
  private connectionId = 0;
  private epochMs: number;
  private lastView = '';
  private deadlines: Deadlines = {};
  private readonly warnOnce = onceInARow((message) => this.context.warn(message));
  private cancelStall: Cancel | undefined;
  /** Set while closing. */
  private onSettled: (() => void) | undefined;

  constructor(
    private readonly host: KeeperHost,
    private readonly client: Client,
    { settings, intent, epochMs, ticket, term }: Start,
  ) {
    this.epochMs = epochMs;
    const clock: Clock = { ...host.clock, wallMs: () => host.clock.monoMs() + this.epochMs };
    this.maxStallMs = settings.maxStallMs;
    const onError = (error: unknown): void => this.report(error);
    const network = { connector: client.connector, clock, random: host.random };
    this.zookeeper = groupSession(network, settings, onError, ticket);
    this.context = {
      client: this.zookeeper.client,
      clock,
      layout: layoutOf(settings.root),
      settings,
      intent,
      app: 'responsive',
      hasClaims: false,
      pulseAtMs: clock.monoMs(),
      warn: (message) => host.post({ type: 'log', level: 'warn', message }),
      onError,
    };
    this.election = new Election(
      this.context,
      {
        granted: (granted, latencyMs) => {
          host.post({ type: 'granted', term: granted, latencyMs });
          this.share({ term: { token: granted.token, until: granted.until } });
        },
        lost: (reason) => {
          this.share({ term: undefined });
          host.post({ type: 'lost', reason });
        },
        viewChanged: () => this.postView(),
      },
      term,
    );
    this.heartbeat = new Heartbeat(this.context, this.zookeeper.session, (id, until) => {
      host.post({ type: 'alive', until });
      this.share({ session: { id, until } });
    });
    this.guard = new SessionGuard(network, settings, this.context, {
      isAppHolding: () => host.isAppHolding(),
      proved: (deadline) => {
        host.post({ type: 'guarded', deadline });
        this.share({ appSession: deadline });
      },
    });
    this.followSession();
    this.zookeeper.session.open();
  }

  receive(message: Exclude<ToKeeper, Start>): void {
    if (this.onSettled) return;
    switch (message.type) {
      case 'intent':
        this.context.intent = message.intent;
        return this.election.wake();
      case 'pulse':
        this.epochMs = message.epochMs;
        this.expectPulse();
        return this.host.post({ type: 'pulse' });
      case 'offer':
        return this.election.presence.setOffer(message.offer);
      case 'running':
        this.context.hasClaims = message.running;
        return this.heartbeat.setRunning(message.running);
      case 'guard':
        return this.guard.guard(message);
      case 'probe':
        return void this.election.queue.probe(message.session).catch(this.context.onError);
      case 'call':
        return void this.call(message);
      case 'close':
        return void this.close(message.died);
    }
  }

  private share(change: Deadlines): void {
    this.deadlines = { ...this.deadlines, ...change };
    this.host.share(this.deadlines);
  }

  private halt(): void {
    this.cancelStall?.();
    this.election.stop();
    this.heartbeat.loop.stop();
  }

  private followSession(): void {
    const { session } = this.zookeeper;
    const { host, election } = this;
    // Ahead of the client's own listener, which wakes the loops.
    session.prependListener('connected', (ticket, server) => {
      this.appWatches.clear();
      election.lease.restartWait();
      election.presence.setSession(ticket.id);
      host.post({
        type: 'connected',
        connectionId: ++this.connectionId,
        ticket,
        server,
        client: this.client.label,
      });
    });
    session.on('disconnected', (reason) => host.post({ type: 'disconnected', reason }));
    session.on('refused', (message) => host.post({ type: 'misconfigured', message }));
    session.on('throttled', () => this.warnOnce(THROTTLED));
    session.on('expired', () => {
      this.share({ session: undefined });
      election.presence.setSession(undefined);
      host.post({ type: 'expired' });
      this.postView();
    });
    session.on('rewound', (from, to) => {
      const message = `ZooKeeper has lost data: fencing tokens have fallen from ${from} to ${to}. Reset the highest token that your stores have kept, or they will refuse every write. Histories and pauses may be gone too.`;
      host.post({ type: 'log', level: 'error', message });
    });
    session.on('changed', (path) => {
      if (this.appWatches.delete(path)) host.post({ type: 'changed', path });
    });
  }

  private async call({ id, connectionId, request }: ToKeeper & { type: 'call' }): Promise<void> {
    try {
      if (connectionId !== this.connectionId) throw new ZkError('disconnected', request.path);
      const watch = 'watch' in request && request.watch;
      const reply = this.zookeeper.send(request);
      if (watch) this.forwardWatch(request, reply);
      this.host.post({ type: 'reply', id, result: await reply });
    } catch (error) {
      this.host.post({ type: 'reply', id, error: (error as ZkError).code });
    }
  }

  /**
   * Notes that the app watches the path. The path is noted again on the reply, since an event from
   * an earlier watch may have removed it in between.
   */
  private forwardWatch({ op, path }: { op: string; path: string }, reply: Promise<unknown>): void {
    this.appWatches.add(path);
    reply.then(
      () => this.appWatches.add(path),
      () => (op === 'stat' ? this.appWatches.add(path) : this.appWatches.delete(path)),
    );
  }

  private expectPulse(): void {
    const { context, election } = this;
    context.pulseAtMs = context.clock.monoMs();
    this.cancelStall?.();
    this.cancelStall = context.clock.after(this.maxStallMs, () => {
      context.app = 'stalled';
      context.warn(`The event loop was blocked for over maxStallMs (${this.maxStallMs} ms).`);
      election.wake();
    });
    if (context.app !== 'stalled') return;
    context.app = 'responsive';
    election.wake();
  }

  private postView(): void {
    const { view } = this.election;
    if (view.settledTurn === this.context.intent.turn) this.onSettled?.();
    const text = JSON.stringify(view);
    if (text === this.lastView) return;
    this.lastView = text;
    this.host.post({ type: 'view', view });
  }

  private report(error: unknown): void {
    if (hasCode(error, 'disconnected', 'no-node')) return;
    const message = messageOf(error);
    if (hasCode(error, 'no-auth', 'local-session')) {
      return this.host.post({ type: 'misconfigured', message });
    }
    this.warnOnce(message);
  }

  private async close(died: boolean): Promise<void> {
    const { context, election } = this;
    const settled = new Promise<void>((resolve) => (this.onSettled = resolve));
    this.cancelStall?.();
    const ending = died ? this.guard.end() : this.guard.stop();
    if (context.intent.compete) {
      context.intent = { turn: context.intent.turn + 1, compete: false };
      if (died) context.app = 'dead';
    }
    election.wake();
    this.postView();
    // An app that is alive has already waited as long as it could for the lease to be released.
    if (died) await within(context.clock, context.settings.leaseMs, settled);
    this.halt();
    await Promise.all([ending, this.zookeeper.session.close()]);
    this.share({ isClosed: true });
    this.host.exit();
  }
}

/** The receiving end of the channel: the first message starts the keeper. */
export function serveApp(host: KeeperHost): (message: ToKeeper) => void {
  let keeper: Keeper | undefined;
  return (message) => {
    if (message.type === 'start') keeper = start(host, message);
    else if (keeper) keeper.receive(message);
    else if (message.type === 'close') host.exit();
  };
}

function start(host: KeeperHost, message: Start): Keeper | undefined {
  try {
    return new Keeper(host, host.chooseClient(message.settings), message);
  } catch (error) {
    host.post({ type: 'misconfigured', message: messageOf(error) });
    return undefined;
  }
}
