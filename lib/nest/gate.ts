/**
 * Lets calls through on the master, and knows which are in flight.
 *
 * Invariant: a call is skipped in silence in only two cases: it is an outermost call by the app's
 * own code on a standby, or its method has `onStandby: 'skip'`. Any other call passes, fails or is
 * logged.
 */
import { EventEmitter } from 'node:events';
import { Logger } from '@nestjs/common';
import type { HeldClaim } from '../jobs/context';
import type { Leadership } from '../link/leadership';
import { type Log, LOG_CONTEXT } from '../support/log';
import { followResult } from '../support/results';
import {
  type Activity,
  begin,
  currentActivities,
  inside,
  perform,
  type RunActivity,
} from './activity';
import { NotMasterError } from './not-master.error';

export interface GatedMethod {
  readonly key: string | symbol;
  /** `Class.method`. */
  readonly label: string;
  readonly isAsync: boolean;
  readonly onStandby?: 'throw' | 'skip';
  /**
   * The method resolves a GraphQL field. GraphQL calls such a method without the interceptors, so
   * any call may come from a client.
   */
  readonly resolvesField?: boolean;
}

export type Role = Pick<Leadership, 'isLeader' | 'isDraining' | 'token'>;

const WARNING_INTERVAL_MS = 10_000;
const REFUSAL =
  "refused a message or a call, since this replica is not the master. Have the sender try again, or make the work a job. onStandby: 'skip' is for events that every replica gets";

/**
 * The gate depends on none of the module's options, so that the factory of `forRootAsync` can still
 * inject a provider that has gated methods.
 */
export class Gate extends EventEmitter<{ change: [] }> {
  /** Set when the app is initialised. Until then the gate is shut. */
  role: Role | undefined;
  /** Is called for each object with gated methods that Nest constructs. */
  onInjected: ((instance: object) => void) | undefined;
  /**
   * Nest's `instrument` option, which `@nestjs/observe` uses, hands out a proxy of each provider,
   * so `this` may be the gate or its proxy. `self` is always the gate itself, and calls on `self`
   * add no span to a trace.
   */
  readonly self: Gate = this;
  private readonly log: Log = new Logger(LOG_CONTEXT);
  private readonly inFlight = new Set<Activity>();
  private readonly runs = new WeakMap<object, RunActivity>();
  private readonly warnedAtMs = new Map<string, number>();

  /**
   * In a test, a gated call before `init()` is always a mistake, so it is refused. In an app, such
   * a call may come from a timer that fires early.
   */
  constructor(private readonly refusesEarlyCalls = false) {
    super();
  }

  get inFlightCount(): number {
    return this.inFlight.size;
  }

  /** Gives the result of `work` if the call passes. Otherwise the call is skipped, or fails. */
  call(method: GatedMethod, work: () => unknown): unknown {
    const { role } = this;
    if (role?.isLeader) return this.pass(method, work);
    const activities = currentActivities();
    if (role?.isDraining && activities.some((call) => this.inFlight.has(call))) {
      return this.pass(method, work);
    }
    const run = this.runAmong(activities);
    if (run?.mayPass()) return work();

    const error = this.errorFor(method, activities, run);
    if (!error) return method.isAsync ? Promise.resolve(undefined) : undefined;
    if (run) run.refusal ??= error;
    if (!method.isAsync) throw error;
    const rejection = Promise.reject(error);
    // The run's outcome reports the error, so the caller need not handle the rejection.
    if (run) rejection.catch(() => {});
    return rejection;
  }

  /** Calls `work` as something that a voluntary handover waits for. */
  admit<T>(work: () => Promise<T>): Promise<T> {
    return perform(this.newCall(), work);
  }

  /** Calls a job's handler. The run fails if any of its gated calls was refused. */
  async run(
    run: RunActivity['run'],
    claim: Pick<HeldClaim, 'isForMaster' | 'isHeld'>,
    handle: () => Promise<unknown>,
  ): Promise<void> {
    const mayPass = (): boolean => claim.isForMaster && claim.isHeld();
    const activity: RunActivity = { kind: 'run', gate: this.self, run, mayPass };
    const end = begin(activity);
    try {
      await inside(activity, handle);
    } finally {
      end();
    }
    if (activity.refusal) throw activity.refusal;
  }

  /** Lets the run into its job's own method once, on any replica. Call inside the run. */
  expectEntry(run: object, key: string | symbol): void {
    const activity = this.runAmong(currentActivities())!;
    activity.entry = key;
    this.runs.set(run, activity);
  }

  /**
   * If this call is the entry that `expectEntry` has allowed, gives a function that calls the
   * method inside the run's activity. The run is found by the argument or by the async context,
   * since a wrapping decorator may have dropped either.
   */
  takeEntry(
    key: string | symbol,
    argument: unknown,
  ): ((work: () => unknown) => unknown) | undefined {
    const activity = this.runs.get(argument as object) ?? this.runAmong(currentActivities());
    if (activity?.entry !== key || activity.hasEnded) return undefined;
    activity.entry = undefined;
    this.runs.delete(activity.run);
    return (work) => inside(activity, work);
  }

  /** The caller is about to wait for a handover, which must not wait for the caller. */
  stopWaitingForCaller(): void {
    for (const activity of currentActivities()) this.leave(activity);
  }

  /** Lets the call through. The call stays in flight until the work of its result has ended. */
  private pass(method: GatedMethod, work: () => unknown): unknown {
    const call = this.newCall();
    const end = begin(call);
    // A lazy result that is started after its call has ended goes through the gate again. Its
    // caller takes the call to have passed, so by default a refusal is an error and not a silent
    // skip.
    const repeat = (result: object): unknown =>
      this.call({ ...method, isAsync: true, onStandby: method.onStandby ?? 'throw' }, () => result);
    try {
      return followResult(inside(call, work), {
        inside: (part) => inside(call, part),
        end,
        repeat,
      });
    } catch (error) {
      end();
      throw error;
    }
  }

  private newCall(): Activity {
    const [parent] = currentActivities();
    const call: Activity = { kind: 'call', gate: this.self, parent, onEnd: () => this.leave(call) };
    this.inFlight.add(call);
    return call;
  }

  private runAmong(activities: Activity[]): RunActivity | undefined {
    return activities.find(
      (each): each is RunActivity => each.kind === 'run' && each.gate === this.self,
    );
  }

  /** Gives the error for a call that does not pass, or undefined if the call is to be skipped. */
  private errorFor(
    { key, label, onStandby, resolvesField }: GatedMethod,
    activities: Activity[],
    run?: RunActivity,
  ): Error | undefined {
    if (!this.role && this.refusesEarlyCalls) {
      return new Error(`${label} was called before the app was initialised. Await init() first.`);
    }
    if (onStandby === 'skip') return undefined;
    if (run) {
      const cause =
        ' The run that called it is spread, sharded or a task, or has lost its claim. A helper of a job needs no @OnlyOnMaster().';
      return new NotMasterError(label, cause);
    }
    const [caller] = activities;
    const route = caller?.kind === 'route' && caller.key === key ? caller : undefined;
    // An HTTP client is sure to see its 503, but nobody may be waiting for a message's error.
    if (route ? !route.isHttp : resolvesField) this.warn(`${label} ${REFUSAL}.`);
    if (route || resolvesField || onStandby === 'throw') return new NotMasterError(label);
    const skip = (reason: string): void => this.warn(`${label} was skipped: ${reason}.`);
    if (!this.role) skip('it was called before app.init(), when no replica is master');
    else if (this.role.token !== undefined) skip("this master's lease is in doubt");
    else if (activities.some((each) => each.kind === 'call' && each.gate === this.self)) {
      skip('the term of the gated call or whileLeader task that called it has ended');
    }
    return undefined;
  }

  private warn(message: string): void {
    const nowMs = performance.now();
    if (nowMs - (this.warnedAtMs.get(message) ?? -Infinity) < WARNING_INTERVAL_MS) return;
    this.warnedAtMs.set(message, nowMs);
    this.log.warn(message);
  }

  private leave(activity: Activity): void {
    if (this.inFlight.delete(activity)) this.emit('change');
  }
}
