/** The channel between an app and its keeper: JSON, in order, lost only when one side dies. */
import type { ElectionSettings, Intent, Term } from '../election/context';
import type { GroupView } from '../election/election';
import type { MemberOffer } from '../group/records';
import type { Instant } from '../support/clock';
import type { ClientSettings } from '../zookeeper/choose-client';
import type { Request, SessionTicket, ZkErrorCode } from '../zookeeper/protocol';
import type { SessionSettings } from '../zookeeper/session';

export interface KeeperSettings extends ElectionSettings, SessionSettings, ClientSettings {
  readonly root: string;
  readonly maxStallMs: number;
  /** This option is a function, and a function cannot be sent to the keeper. */
  readonly aroundRun?: never;
}

export interface Start {
  readonly type: 'start';
  readonly settings: KeeperSettings;
  readonly intent: Intent;
  /** The app's wall clock less its monotonic clock, as in a `pulse` message. */
  readonly epochMs: number;
  /** The session and the term of an earlier keeper, to carry on with. */
  readonly ticket?: SessionTicket;
  readonly term?: Term;
}

/** The app's own session, once it takes locks. */
export interface Guarded {
  readonly ticket: SessionTicket;
  /**
   * When the keeper is to step in and keep the session alive. It is set while the session has lock
   * entries. An app that is able to will have proved a later deadline by then.
   */
  readonly stepInAtMs?: number;
}

export type ToKeeper =
  | Start
  | { readonly type: 'intent'; readonly intent: Intent }
  /**
   * `epochMs` is the app's wall clock less its monotonic clock. The keeper uses it to give
   * deadlines on the app's own wall clock.
   */
  | { readonly type: 'pulse'; readonly epochMs: number }
  | { readonly type: 'offer'; readonly offer: MemberOffer }
  | { readonly type: 'running'; readonly running: boolean }
  | ({ readonly type: 'guard' } & Guarded)
  | { readonly type: 'probe'; readonly session: string }
  /**
   * `connectionId` names the keeper's connection as the app last knew it. A call is never carried
   * over to a later connection.
   */
  | {
      readonly type: 'call';
      readonly id: number;
      readonly connectionId: number;
      readonly request: Request;
    }
  /** The app has stopped leading, and none of its runs is alive. */
  | { readonly type: 'close'; readonly died: boolean };

export type ToApp =
  | { readonly type: 'pulse' }
  | {
      readonly type: 'connected';
      readonly connectionId: number;
      readonly ticket: SessionTicket;
      readonly server: string;
      readonly client: string;
    }
  | { readonly type: 'disconnected'; readonly reason: string }
  | { readonly type: 'expired' }
  | { readonly type: 'view'; readonly view: GroupView }
  | { readonly type: 'granted'; readonly term: Term; readonly latencyMs: number }
  | { readonly type: 'lost'; readonly reason: string }
  /** The session, and so the claim of each run, is safe until then. */
  | { readonly type: 'alive'; readonly until: Instant }
  | { readonly type: 'guarded'; readonly deadline: SessionDeadline }
  | {
      readonly type: 'reply';
      readonly id: number;
      readonly result?: unknown;
      readonly error?: ZkErrorCode;
    }
  | { readonly type: 'changed'; readonly path: string }
  | { readonly type: 'log'; readonly level: 'warn' | 'error'; readonly message: string }
  /** Something that only a change of settings or installation cures. */
  | { readonly type: 'misconfigured'; readonly message: string };

/** The keeper process's first message, which shows whether it shares the app's monotonic clock. */
export interface Greeting {
  readonly type: 'greeting';
  readonly monoMs: number;
}

export interface SessionDeadline {
  readonly id: string;
  readonly until: Instant;
}

/** The newest deadlines that the messages `granted`, `alive` and `guarded` have carried. */
export interface Deadlines {
  readonly term?: Pick<Term, 'token' | 'until'>;
  readonly session?: SessionDeadline;
  readonly appSession?: SessionDeadline;
  /**
   * The keeper has released the lease and the sessions as far as it could, and is about to exit.
   */
  readonly isClosed?: boolean;
}

export interface KeeperHandle {
  /** Reads the newest deadlines at once, ahead of any messages that are waiting. */
  peek(): Deadlines;
  /** Records whether the app holds a lock, where the keeper can read that at any moment. */
  setHolding(isHolding: boolean): void;
  send(message: ToKeeper): void;
  kill(): void;
}

export interface KeeperListener {
  message(message: ToApp): void;
  exited(reason: string): void;
}

/** Starts a keeper: as a child process, or in this process for a group in memory. */
export type Launcher = (listener: KeeperListener) => KeeperHandle;
