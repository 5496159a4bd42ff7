import { once } from 'node:events';
import { posix } from 'node:path';
import { recordsClient } from '../group/access';
import { Budget } from '../group/budget';
import { layoutOf } from '../group/layout';
import type { NamedGroup } from '../status/group-status';
import { JobReader, type JobVisitor } from '../status/job-reader';
import { unknownAmong } from '../support/call-errors';
import { type Cancel, systemClock as clock } from '../support/clock';
import { listed, quoted } from '../support/text';
import { JobAdmin } from '../work/job-admin';
import { socketClient } from '../zookeeper/choose-client';
import { creatingClosed } from '../zookeeper/closed-group';
import {
  formatAddress,
  hasCredentials,
  type Send,
  type SessionTicket,
} from '../zookeeper/protocol';
import { Session } from '../zookeeper/session';
import { CliError } from './exit';
import type { Target } from './target';

/**
 * Chosen so that a command gives up within 5 s, including Node's own start and the wait for a
 * silent server.
 */
const GIVE_UP_MS = 3500;

const opened: OperatorSession[] = [];

export async function closeSessions(): Promise<void> {
  await Promise.all(opened.splice(0).map((session) => session.close()));
}

/** A session that reads and edits a group, but leaves no node of its own. */
export class OperatorSession {
  readonly access: NamedGroup;
  readonly admin: JobAdmin;
  /** Whether the group's znodes are closed to strangers. Known after `findGroup`. */
  isClosed = false;
  readonly clientLabel: string;
  private readonly session: Session;
  /** Rejects once no server has answered for too long. */
  private readonly lost: Promise<never>;

  constructor(private readonly target: Target) {
    const { connector, label } = socketClient(target);
    const session = new Session(connector, clock, target, Math.random);
    // A stray ZK_AUTH in an operator's shell must not lock the app out of an open group.
    const closed = creatingClosed(session.send, target.root);
    const send: Send = (request) => (this.isClosed ? closed : session.send)(request);
    const layout = layoutOf(target.root);
    const { client } = recordsClient(session, send, { clock, layout, leaseMs: target.leaseMs });
    this.clientLabel = label;
    this.session = session;
    // The budget's errors are ignored: a charge that it fails to settle is put right by the next
    // recount.
    const budget = new Budget({
      client,
      layout,
      clock,
      closed: new AbortController().signal,
      onError: () => {},
    });
    this.access = { name: target.name, client, bulkClient: client, budget, layout, clock };
    this.admin = new JobAdmin(this.access);
    this.lost = this.awaitLoss();
    this.lost.catch(() => {});
  }

  async open(): Promise<SessionTicket> {
    const connected = once(this.session, 'connected');
    opened.push(this);
    this.session.open();
    const [ticket] = await Promise.race([connected, this.lost]);
    return ticket as SessionTicket;
  }

  close(): Promise<void> {
    return this.session.close();
  }

  /** Runs `work`, and gives up on it if ZooKeeper stays away. */
  guard<T>(work: Promise<T>): Promise<T> {
    return Promise.race([work, this.lost]);
  }

  /** Runs `work`, and runs it again after a change of server. So `work` must be safe to repeat. */
  persist<T>(work: () => Promise<T>): Promise<T> {
    return this.guard(this.access.client.persist(work, new AbortController().signal));
  }

  /** Throws unless the group exists. With `mayBeNew`, a group that was named need not exist yet. */
  async findGroup(mayBeNew = false): Promise<void> {
    const { client } = this.access;
    const { root, name, isNamed } = this.target;
    this.isClosed = hasCredentials(this.target);
    const stat = isNamed && (await this.persist(() => client.stat(root)));
    if (stat) {
      const isOpen = (): Promise<unknown> => this.session.send({ op: 'is-open', path: root });
      this.isClosed &&= !(await this.persist(isOpen));
      return;
    }
    if (isNamed && mayBeNew) return;
    const parent = posix.dirname(root);
    const groups = (await this.persist(() => client.children(parent)))?.toSorted() ?? [];
    const known = `Known groups, under ${parent}: ${listed(groups)}.`;
    if (isNamed) throw new CliError('unknown', `There is no group ${quoted(name)}. ${known}`);
    throw new CliError('usage', `Pass --name or set ZK_LEADER_NAME. ${known}`);
  }

  /** Makes the error for a job that was not found. It lists the names that the group does have. */
  async unknownJob(name: string): Promise<Error> {
    const known: string[] = [];
    const visitor: JobVisitor = { scope: {}, visit: (job) => void known.push(job.name) };
    await new JobReader(this.access, [visitor]).scan();
    return unknownAmong(name, known.toSorted());
  }

  private awaitLoss(): Promise<never> {
    const { session, target } = this;
    const servers = target.servers.map(formatAddress).join(',');
    return new Promise((_, reject) => {
      let lastFailure = 'no answer';
      const giveUp = (): void =>
        reject(
          new CliError('unreachable', `ZooKeeper at ${servers} is unreachable (${lastFailure}).`),
        );
      let cancel: Cancel | undefined = clock.after(GIVE_UP_MS, giveUp);
      session.on('disconnected', (reason) => {
        lastFailure = reason;
        cancel ??= clock.after(GIVE_UP_MS, giveUp);
      });
      session.on('refused', (reason) => reject(new CliError('denied', reason)));
      session.on('connected', () => {
        cancel?.();
        cancel = undefined;
      });
    });
  }
}

/** Connects, and makes sure that the group exists. */
export async function openGroup(
  target: Target,
  { mayBeNew = false } = {},
): Promise<OperatorSession> {
  const session = new OperatorSession(target);
  await session.open();
  await session.findGroup(mayBeNew);
  return session;
}
