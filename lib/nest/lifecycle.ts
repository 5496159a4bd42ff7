import { Inject, Injectable } from '@nestjs/common';
import { Subject } from 'rxjs';
import { JobExplorer } from '../decorators/job.explorer';
import { sessionOf } from '../election/layout';
import type { Settings } from '../options';
import { Replica } from '../replica';
import { type Cancel, keepAlive, within } from '../support/clock';
import { currentJobRun, perform } from './activity';
import { CronMirror } from './cron-mirror';
import { releaseOnExit } from './exit-hook';
import { Gate } from './gate';
import { SETTINGS } from './tokens';

const VERDICT_WAIT_MS = 5000;

/** Ties a replica to the life of its Nest app. */
@Injectable()
export class Lifecycle {
  /** Completes when the app has shut down. */
  readonly closed$ = new Subject<never>();
  private readonly cleanups: Cancel[] = [];
  private cancelWithdrawal: Cancel | undefined;
  private closing: Promise<void> | undefined;

  constructor(
    @Inject(SETTINGS) private readonly settings: Settings,
    private readonly replica: Replica,
    private readonly gate: Gate,
    private readonly explorer: JobExplorer,
    private readonly mirror: CronMirror,
  ) {
    const { leadership, jobs, clock } = replica;
    gate.leadership = leadership;
    leadership.drain = () => within(clock, settings.drainTimeoutMs, gate.emptied());
    jobs.interceptors.push((run, next) => perform({ run }, next));
  }

  get isClosing(): boolean {
    return this.closing !== undefined;
  }

  /** Before any other module's hooks, so that those find the verdict in. */
  async init(): Promise<void> {
    const { replica, settings } = this;
    for (const job of this.explorer.explore()) this.mirror.declare(job);
    if (settings.autoJoin) replica.leadership.join();
    replica.open();
    this.cleanups.push(releaseOnExit(replica));

    const problem = await this.awaitVerdict();
    if (problem !== undefined) {
      await this.close();
      throw new Error(`ZkLeaderModule: ${problem}`);
    }
    let lastMessage = '';
    replica.link.on('misconfigured', (message) => {
      if (message !== lastMessage) replica.log.error(message);
      lastMessage = message;
    });
    // An app that never finishes booting must not keep the jobs from those that have.
    this.cancelWithdrawal = replica.clock.after(settings.maxStallMs, () => replica.jobs.withdraw());
  }

  /** After every other module's hooks. */
  bootstrap(): void {
    this.cancelWithdrawal?.();
    if (this.closing) return;
    this.mirror.disableUnregistered();
    this.replica.jobs.start();
    if (this.settings.autoJoin && !this.settings.standalone) this.cleanups.push(keepAlive());
  }

  /** Before any other module's shutdown hooks. */
  close(): Promise<void> {
    this.gate.excuseCaller();
    // Set before anyone hears of the shutdown.
    return (this.closing ??= Promise.resolve().then(() => this.shutDown()));
  }

  private async shutDown(): Promise<void> {
    this.cancelWithdrawal?.();
    this.cleanups.push(keepAlive());
    await this.replica.close(this.settings.drainTimeoutMs, currentJobRun());
    for (const cleanup of this.cleanups) cleanup();
    this.closed$.complete();
  }

  /** Gives the problem, if it is one that waiting will not cure. */
  async awaitVerdict(): Promise<string | undefined> {
    const { link, leadership, clock } = this.replica;
    const release = keepAlive();
    let check!: () => void;
    let refuse!: (problem: string) => void;
    const verdict = new Promise<string | undefined>((resolve) => {
      refuse = resolve;
      check = (): void => {
        const isIn = link.view.session !== undefined;
        const isQueued = link.view.queue.some((entry) => sessionOf(entry) === link.sessionId);
        if (leadership.isCompeting ? isQueued && leadership.leader : isIn) resolve(undefined);
      };
    });
    link.on('change', check).on('misconfigured', refuse);
    leadership.on('change', check);
    check();
    const problem = await within(clock, VERDICT_WAIT_MS, verdict);
    link.off('change', check).off('misconfigured', refuse);
    leadership.off('change', check);
    release();
    return problem;
  }
}
