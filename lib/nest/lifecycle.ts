import { Inject, Injectable } from '@nestjs/common';
import { Subject } from 'rxjs';
import { sessionOf } from '../group/layout';
import type { Settings } from '../options';
import { Replica } from '../replica';
import { type Cancel, within } from '../support/clock';
import { onceInARow } from '../support/log';
import { resultOf } from '../support/results';
import { listed } from '../support/text';
import { until } from '../support/wait';
import { currentActivities } from './activity';
import { callAround } from './around-run';
import { releaseOnExit } from './exit-hook';
import { Gate } from './gate';
import { HookOrder } from './hook-order';
import { JobRegistry } from './job-registry';
import { JobExplorer } from './job.explorer';
import { SETTINGS } from './tokens';
import { WatchMode } from './watch-mode';

const ELECTION_WAIT_MS = 5000;

/** Ties a replica to the life of its Nest app. */
@Injectable()
export class Lifecycle {
  /** Completes when the app has shut down. */
  readonly closed$ = new Subject<never>();
  private readonly cleanups: Cancel[] = [];
  private readonly watchMode: WatchMode | undefined;
  private cancelWithdrawal: Cancel | undefined;
  private closing: Promise<void> | undefined;
  /**
   * Whether the app has handlers or tasks, which keep even a standalone process alive. For jobs,
   * `JobRegistry` keeps the process alive.
   */
  private awaitsWork = false;

  constructor(
    @Inject(SETTINGS) private readonly settings: Settings,
    private readonly replica: Replica,
    private readonly gate: Gate,
    private readonly explorer: JobExplorer,
    private readonly registry: JobRegistry,
    private readonly order: HookOrder,
  ) {
    this.watchMode = WatchMode.detect(replica.clock);
    replica.leadership.drain = () => this.drainGate();
    replica.jobs.interceptors.push((run, next, claim) =>
      gate.run(run, claim, () => callAround(settings.aroundRun, run, next)),
    );
  }

  get isClosing(): boolean {
    return this.closing !== undefined;
  }

  /** Runs before any other module's hooks, so that those hooks find the election decided. */
  async init(): Promise<void> {
    const { replica, settings } = this;
    this.gate.role = replica.leadership;
    if (settings.autoJoin) replica.leadership.join();
    this.declare();
    replica.open();
    this.order.whenBootstrapped(() => this.bootstrap());
    if (!settings.standalone) this.cleanups.push(releaseOnExit(replica));
    this.cleanups.push(() => this.registry.close());

    const problems = await Promise.all([this.awaitElection(), this.checkServer()]);
    const problem = problems.find((each) => each !== undefined);
    if (problem !== undefined) {
      await this.close();
      throw new Error(`ZkLeaderModule: ${problem}`);
    }
    if (settings.autoJoin && !replica.leadership.leader) this.warnOfNoMaster();
    replica.link.on(
      'misconfigured',
      onceInARow((message) => replica.log.error(message)),
    );
    // An app that never finishes booting must not keep the jobs from the replicas that have booted.
    this.cancelWithdrawal = replica.clock.after(settings.maxStallMs, () => {
      replica.withdraw();
      replica.log.warn(
        `No job runs here until the app has bootstrapped. Still to do so: ${listed(this.order.awaitedNames)}.`,
      );
    });
  }

  private warnOfNoMaster(): void {
    const sentences = [
      'No master is known yet, so the boot goes on as a standby.',
      this.explorer.hasGatedCalls &&
        'Any start-up hook or @Timeout method with @OnlyOnMaster() is skipped here.',
      this.replica.link.hasNeverReachedServer &&
        'On a laptop with no ZooKeeper, set ZK_STANDALONE=true in place of ZK_CONNECT.',
    ];
    this.replica.log.warn(sentences.filter(Boolean).join(' '));
  }

  private declare(): void {
    const { replica, gate, settings } = this;
    const found = this.explorer.explore();
    this.registry.declare(found.flatMap(({ kind, value }) => (kind === 'job' ? value : [])));
    this.awaitsWork = found.some(({ kind }) => kind !== 'job');
    const offMaster = { isForMaster: false, isHeld: (): boolean => false };
    for (const { kind, value } of found) {
      if (kind === 'handler') replica.jobs.stored.handle(value);
      if (kind !== 'task') continue;
      replica.tasks.add({
        ...value,
        handler: (run) =>
          gate.run(run, offMaster, () =>
            callAround(settings.aroundRun, run, () => resultOf(value.handler, run)),
          ),
      });
    }
  }

  /** Runs after the bootstrap hooks of every module. */
  private bootstrap(): void {
    this.cancelWithdrawal?.();
    if (this.closing) return;
    this.registry.start();
    this.replica.start();
    const { autoJoin, standalone } = this.settings;
    if (autoJoin && (!standalone || this.awaitsWork)) this.cleanups.push(this.replica.clock.hold());
  }

  private async drainGate(): Promise<void> {
    const { gate, replica, settings } = this;
    const limits = { clock: replica.clock, timeoutMs: settings.drainTimeoutMs };
    if (await until([gate], () => gate.inFlightCount === 0, limits)) return;
    replica.log.warn(
      `Handing over after drainTimeoutMs, with gated calls or whileLeader tasks unfinished: ${gate.inFlightCount}.`,
    );
  }

  /** Runs before any other module's shutdown hooks. */
  close(): Promise<void> {
    this.gate.stopWaitingForCaller();
    // `shutDown` is deferred, so that `closing` is set before any listener hears of the shutdown.
    return (this.closing ??= Promise.resolve().then(() => this.shutDown()));
  }

  private async shutDown(): Promise<void> {
    this.cancelWithdrawal?.();
    this.cleanups.push(this.replica.clock.hold());
    const callers = currentActivities().flatMap((each) =>
      'run' in each ? each.run : 'lock' in each ? each.lock : [],
    );
    this.watchMode?.freePortsOnceReplaced();
    await this.replica.close(this.settings.drainTimeoutMs, callers);
    this.watchMode?.dispose();
    for (const cleanup of this.cleanups) cleanup();
    this.closed$.complete();
  }

  private checkServer(): Promise<string | undefined> {
    const { clock } = this.replica;
    return within(clock, ELECTION_WAIT_MS, this.replica.checkServer()).finally(clock.hold());
  }

  /**
   * Waits until this replica is in the queue and a master is known, or, if the replica does not
   * compete, until it has a session. Gives the problem if the replica is misconfigured, which
   * waiting will not cure.
   */
  async awaitElection(): Promise<string | undefined> {
    const { link, leadership, clock } = this.replica;
    const refused = new AbortController();
    const refuse = (problem: string): void => refused.abort(problem);
    const isIn = (): unknown => {
      if (!leadership.isCompeting) return link.view.session;
      return (
        leadership.leader && link.view.queue.some((entry) => sessionOf(entry) === link.sessionId)
      );
    };
    const release = clock.hold();
    link.on('misconfigured', refuse);
    await until([link, leadership], isIn, {
      clock,
      timeoutMs: ELECTION_WAIT_MS,
      signal: refused.signal,
    });
    link.off('misconfigured', refuse);
    release();
    return refused.signal.reason as string | undefined;
  }
}
