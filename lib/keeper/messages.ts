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
  /** No function can cross to the keeper. */
  readonly aroundRun?: never;
}

export interface Start {
  readonly type: 'start';
  readonly settings: KeeperSettings;
  readonly intent: Intent;
  /** As in a pulse. */
  readonly epochMs: number;
  /** The session and the term of an earlier keeper, to carry on with. */
  readonly ticket?: SessionTicket;
  readonly term?: Term;
}

/** The app's own session, once it takes locks. */
export interface Guarded {
  readonly ticket: SessionTicket;
  /** Set while it has entries. By then the app will have proved a later deadline, if it can. */
  readonly stepInAtMs?: number;
}

export type ToKeeper =
  | Start
  | { readonly type: 'intent'; readonly intent: Intent }
  /** Deadlines come back on the app's own wall clock: `epochMs` is that less the monotonic one. */
  | { readonly type: 'pulse'; readonly epochMs: number }
  | { readonly type: 'offer'; readonly offer: MemberOffer }
  | { readonly type: 'running'; readonly running: boolean }
  | ({ readonly type: 'guard' } & Guarded)
  | { readonly type: 'probe'; readonly session: string }
  /** It names the connection that the app knew of. A call is never carried over to the next. */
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

/** A process's first message, which shows whether the two ends share a clock. */
export interface Greeting {
  readonly type: 'greeting';
  readonly monoMs: number;
}

export interface SessionDeadline {
  readonly id: string;
  readonly until: Instant;
}

/** The newest of what `granted`, `alive` and `guarded` say. */
export interface Deadlines {
  readonly term?: Pick<Term, 'token' | 'until'>;
  readonly session?: SessionDeadline;
  readonly appSession?: SessionDeadline;
  /** The keeper has given up all that it could, and is about to exit. */
  readonly isClosed?: boolean;
}

export interface KeeperHandle {
  /** Read at once, ahead of the messages that are waiting. */
  peek(): Deadlines;
  /** Leaves word of whether the app holds a lock, where the keeper can read it at any moment. */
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
