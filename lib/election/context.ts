import type { Layout } from '../group/layout';
import type { Member } from '../group/member';
import type { Clock, Instant } from '../support/clock';
import type { ZkClient } from '../zookeeper/client';

export interface ElectionSettings {
  /** A random id for the app, which all of the app's keepers share. */
  readonly holder: string;
  readonly member: Member;
  readonly strategy: 'queue' | 'race';
  readonly leaseMs: number;
  readonly electionDelayMs: number;
}

/** What the app wants. It is state, not a command, so a new keeper can pick it up. */
export interface Intent {
  /**
   * By raising the turn, the app confirms that it has stopped leading, and gives up its place in
   * the queue.
   */
  readonly turn: number;
  readonly compete: boolean;
  /** The token of a term whose deadline the app saw pass. That term is never extended. */
  readonly lapsed?: number;
}

export interface Term {
  readonly token: number;
  readonly turn: number;
  readonly until: Instant;
  /** How the term began, for the log. */
  readonly reason: string;
}

/** What the parts of the election share. */
export interface ElectionContext {
  readonly client: ZkClient;
  readonly clock: Clock;
  readonly layout: Layout;
  readonly settings: ElectionSettings;
  intent: Intent;
  /** A stalled app cannot confirm anything, so its lease is left to lapse. */
  app: 'responsive' | 'stalled' | 'dead';
  /** The app has claims, which pass on only when this session ends. */
  hasClaims: boolean;
  /** When the app's event loop last showed that it turns. */
  pulseAtMs: number;
  readonly warn: (message: string) => void;
  readonly onError: (error: unknown) => void;
}
