import { isDeepStrictEqual } from 'node:util';
import { Inject, Injectable } from '@nestjs/common';
import { BehaviorSubject, distinctUntilChanged, map, type Observable } from 'rxjs';
import * as v from 'valibot';
import { retryBriefly } from './group/access';
import { readGroup } from './group/group';
import type { Member } from './group/member';
import { toMember } from './group/records';
import type { ConnectionState } from './link/connection-state';
import { Gate } from './nest/gate';
import { Lifecycle } from './nest/lifecycle';
import { TermTask } from './nest/term-task';
import { SETTINGS } from './nest/tokens';
import type { Settings } from './options';
import { Replica } from './replica';
import { InvalidRequestError } from './support/call-errors';
import { parseOptions, SIGNAL } from './support/validation';
import { until } from './support/wait';
import { serveCall } from './work/calls';
import type { LeaderTerm } from './zk-leader.options';

const WAIT_FIELDS = {
  timeoutMs: v.optional(v.number('not a number of milliseconds.')),
  signal: SIGNAL,
};

export interface LeaderState {
  readonly role: 'master' | 'standby';
  readonly connection: ConnectionState;
  readonly leader: Member | undefined;
}

/** This replica's place in its group. */
@Injectable()
export class LeaderService {
  /** Replays the current state, emits on change, and completes at shutdown. */
  readonly state$: Observable<LeaderState>;

  /**
   * Replays the current value, emits on change, and completes at shutdown.
   *
   * @example
   * leader.isLeader$.subscribe((isLeader) => (isLeader ? consumer.resume() : consumer.pause()));
   */
  readonly isLeader$: Observable<boolean>;

  /** @internal */
  constructor(
    private readonly replica: Replica,
    private readonly gate: Gate,
    private readonly lifecycle: Lifecycle,
    @Inject(SETTINGS) private readonly settings: Settings,
  ) {
    const { leadership, link } = replica;
    const current = (): LeaderState => ({
      role: leadership.token === undefined ? 'standby' : 'master',
      connection: link.connection,
      leader: leadership.leader,
    });
    const state = new BehaviorSubject(current());
    // A subscriber may step down while it is being told. So the state is read afresh for each
    // subscriber.
    this.state$ = state.pipe(map(current), distinctUntilChanged<LeaderState>(isDeepStrictEqual));
    this.isLeader$ = this.state$.pipe(
      map(({ role }) => role === 'master'),
      distinctUntilChanged(),
    );
    leadership.on('change', () => state.next(current()));
    link.on('change', () => state.next(current()));
    lifecycle.closed$.subscribe({ complete: () => state.complete() });
  }

  /** Never true on two replicas at once. It is computed when read, and asks no server. */
  get isLeader(): boolean {
    return this.replica.leadership.isLeader;
  }

  /** The master, as far as this replica knows. */
  get leader(): Member | undefined {
    return this.replica.leadership.leader;
  }

  /** While master: a number that is larger in each term than in the one before. */
  get fencingToken(): number | undefined {
    return this.isLeader ? this.replica.leadership.token : undefined;
  }

  /** The master, then the standbys in order of succession. */
  async members(): Promise<Member[]> {
    // Through the keeper, so that an app without jobs needs no second connection.
    const access = { ...this.replica.access, client: this.replica.link.client };
    const { members } = await serveCall(
      access.client,
      this.replica.closedSignal,
      { subject: 'members' },
      () => retryBriefly(access, () => readGroup(access.client, access.layout)),
    );
    return members.filter(({ queued }) => queued).map(({ record }) => toMember(record));
  }

  /**
   * True once this replica is master; false on timeout, abort or shutdown.
   *
   * @example
   * if (await leader.awaitLeadership({ timeoutMs: 5000 })) await warmUp();
   */
  async awaitLeadership(
    options: { timeoutMs?: number; signal?: AbortSignal } = {},
  ): Promise<boolean> {
    const { leadership, clock } = this.replica;
    const { lifecycle } = this;
    const limits = parseOptions('awaitLeadership', WAIT_FIELDS, options);
    const release = clock.hold();
    // Shutdown leaves the group, which is a change too.
    const isOver = (): boolean => this.isLeader || lifecycle.isClosing;
    const isMet = await until([leadership], isOver, { ...limits, clock }).finally(release);
    return isMet && !lifecycle.isClosing;
  }

  /**
   * Runs `task` in each term of this replica, and aborts it when the term ends. A voluntary
   * handover waits for the task to return. If the task throws, it starts again after a wait that
   * doubles from 1 s up to 60 s. Gives a function that stops the task for good.
   *
   * @example
   * leader.whileLeader(async ({ signal }) => {
   *   while (!signal.aborted) await outbox.relayNext({ signal });
   * });
   */
  whileLeader(task: (term: LeaderTerm) => unknown): () => void {
    if (typeof task !== 'function') {
      throw new InvalidRequestError('task', 'whileLeader: the task is not a function.');
    }
    return new TermTask(this.replica, this.gate, this.settings.aroundRun, task).stop;
  }

  /** Hands over, once gated calls in flight have ended, and goes to the back of the queue. */
  stepDown(): Promise<void> {
    return this.handOver(() => this.replica.leadership.stepDown('stepDown() was called'));
  }

  /** Hands over, and neither competes nor takes jobs until `join()`. */
  leave(): Promise<void> {
    return this.handOver(() => this.replica.leadership.leave('leave() was called'));
  }

  /** Competes again. Like the boot, it waits until a master is known, 5 s at most. */
  async join(): Promise<void> {
    if (this.lifecycle.isClosing) return;
    this.replica.leadership.join();
    await this.lifecycle.awaitElection();
  }

  private async handOver(start: () => Promise<void>): Promise<void> {
    this.gate.stopWaitingForCaller();
    const release = this.replica.clock.hold();
    await start().finally(release);
  }
}
