import { Injectable } from '@nestjs/common';
import type { Observable } from 'rxjs';
import type { HeldLock, LockOptions } from './locks/lock.types';
import { currentActivities, perform } from './nest/activity';
import { Gate } from './nest/gate';
import { Replica } from './replica';
import { InvalidRequestError, UnavailableError } from './support/call-errors';
import { MAX_TIMER_MS } from './support/clock';
import { resultOf } from './support/results';
import { checkName, milliseconds, parseOptions, show, SIGNAL } from './support/validation';

const FIELDS = { waitMs: milliseconds(0, MAX_TIMER_MS), signal: SIGNAL };

/** Locks that the whole group shares, from any replica. */
@Injectable()
export class LockService {
  /** @internal */
  constructor(
    private readonly replica: Replica,
    private readonly gate: Gate,
  ) {}

  /**
   * Holds the lock until the Observable has ended, and gives the Observable's last value, if it had
   * one. An abort unsubscribes from the Observable.
   *
   * @example
   * const response = await this.locks.withLock('rates', () => this.http.post(url));
   */
  withLock<T>(
    name: string,
    work: (lock: HeldLock) => Observable<T> | Promise<Observable<T>>,
    options?: LockOptions,
  ): Promise<T | undefined>;
  /**
   * Waits for the lock, calls `work`, and gives its result. Callers are served in order of arrival.
   * It rejects if the lock's signal was aborted, whatever `work` returned.
   *
   * @example
   * async onModuleInit() {
   *   await this.locks.withLock('migrations', ({ signal }) => this.database.migrate({ signal }));
   * }
   */
  withLock<T>(
    name: string,
    work: (lock: HeldLock) => T | PromiseLike<T>,
    options?: LockOptions,
  ): Promise<T>;
  async withLock(
    name: string,
    work: (lock: HeldLock) => unknown,
    options?: LockOptions,
  ): Promise<unknown> {
    const subject = (): string => `Lock ${show(name)}`;
    checkName('Lock', name);
    const given = options === undefined ? {} : parseOptions(subject, FIELDS, options);
    if (typeof work !== 'function') {
      throw new InvalidRequestError('work', `${subject()}: the work is not a function.`);
    }
    const { gate } = this;
    if (!gate.role) {
      throw new UnavailableError(
        `${subject()} was asked for before the app was initialised. Take it in onModuleInit or later.`,
      );
    }
    const activities = currentActivities();
    if (
      activities.some((each) => each.kind === 'lock' && each.gate === gate && each.name === name)
    ) {
      throw new InvalidRequestError(
        'name',
        `${subject()} is held by its caller already, which would wait for itself.`,
      );
    }
    const [parent] = activities;
    const isPartOfWork = activities.some(({ kind }) => kind !== 'route');
    return this.replica.locks.withLock({ ...given, name, isPartOfWork }, (lock) =>
      perform({ kind: 'lock', gate, name, lock, parent }, () => resultOf(work, lock)),
    );
  }
}
