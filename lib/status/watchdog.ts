/**
 * Makes the master log, once, any work that is due with no replica to run it. No replica can report
 * its own absence, and it may be that nobody is looking at the status.
 *
 * The watchdog reads the status a while after the members or their work have changed. It goes on
 * reading only while there is work that no replica has, and that has not been logged yet.
 */
import type { Replica } from '../replica';
import { messageOf } from '../support/errors';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import { printable } from '../support/text';
import { hasCode } from '../zookeeper/protocol';
import { restAfter, schedulesIn, takeCount } from './census';
import { readWork, type WorkStatus } from './group-status';
import { sentencesOn, type Trouble, troublesOf } from './troubles';
import { DEFAULT_TOLERANCE } from './verdict';

/**
 * How long after a change the watchdog looks. By then a deploy is over, and any work that the
 * change has left without a replica has become trouble.
 */
const DELAY_MS = DEFAULT_TOLERANCE.overdueMs + 10_000;
/**
 * The watchdog rests this many times as long as the census does, since it reads although nobody has
 * asked.
 */
const REST_FACTOR = 30;

export class Watchdog {
  private readonly loop: SerialLoop;
  /** The work that has been logged, each as its kind and its name, such as `job Invoices.send`. */
  private logged = new Set<string>();
  private lookAtMs = Infinity;

  constructor(private readonly replica: Replica) {
    const { clock, leadership, view, log, closedSignal } = replica;
    const onError = (error: unknown): void => {
      if (hasCode(error, 'disconnected')) return;
      const cause = printable(messageOf(error));
      log.warn(`The master could not look for work without a replica: ${cause}`);
    };
    this.loop = new SerialLoop(clock, () => this.step(), onError);
    const lookSoon = (): void => this.lookIn(DELAY_MS);
    leadership.on('change', lookSoon);
    view.on('change', lookSoon);
    closedSignal.addEventListener('abort', () => this.loop.stop());
  }

  private lookIn(ms: number): void {
    const atMs = this.replica.clock.monoMs() + ms;
    if (atMs >= this.lookAtMs) return;
    this.lookAtMs = atMs;
    this.loop.wake();
  }

  private async step(): Promise<NextStep> {
    const { clock, leadership, view } = this.replica;
    const waitMs = this.lookAtMs - clock.monoMs();
    if (waitMs > 0) return waitMs;
    this.lookAtMs = Infinity;
    if (!leadership.isLeader) return undefined;
    view.want('all');
    try {
      await this.look();
    } catch (error) {
      this.lookIn(DELAY_MS);
      throw error;
    }
    return undefined;
  }

  private async look(): Promise<void> {
    const { access, log } = this.replica;
    const isNew = ({ problem, kind, name }: Trouble): boolean =>
      problem === 'unowned' && !this.logged.has(`${kind} ${name}`);
    const first = await readWork(access);
    const unowned = unownedIn(first);
    this.logged = new Set(unowned.filter((each) => this.logged.has(each)));
    const awaited = unowned.filter((each) => !this.logged.has(each));
    if (awaited.length === 0) return;

    // Only a count of the stored schedules tells whether a handler's schedules are due, or whether
    // a schedule has taken a job's name.
    const mustCount =
      awaited.some((each) => each.startsWith('handler ')) || troublesOf(first).some(isNew);
    const work = mustCount ? await readWork(access, await takeCount(access)) : first;
    const troubles = troublesOf(work).filter(isNew);
    for (const { kind, name } of troubles) this.logged.add(`${kind} ${name}`);
    for (const { text } of sentencesOn(troubles)) log.error(text);
    const records = work.jobs.length + schedulesIn(work.handlers);
    this.lookIn(Math.max(DELAY_MS, REST_FACTOR * restAfter(records)));
  }
}

function unownedIn({ jobs, handlers, tasks }: WorkStatus): string[] {
  return Object.entries({ job: jobs, handler: handlers, task: tasks }).flatMap(([kind, all]) =>
    all.flatMap(({ name, isRunnable }) => (isRunnable ? [] : `${kind} ${name}`)),
  );
}
