import type { Budget } from '../group/budget';
import type { Layout } from '../group/layout';
import type { PlacementView } from '../group/placement-view';
import type { Stacks } from '../group/stacks';
import type { KeeperLink } from '../link/keeper-link';
import type { Leadership } from '../link/leadership';
import type { RecordsLink } from '../link/records-link';
import type { Clock } from '../support/clock';
import type { Log } from '../support/log';
import type { Claims } from './claims';

/** What a replica gives to the users of claims: its jobs, tasks and locks. */
export interface MemberContext {
  readonly link: KeeperLink;
  readonly records: RecordsLink;
  readonly leadership: Leadership;
  readonly claims: Claims;
  readonly view: PlacementView;
  readonly budget: Budget;
  readonly stacks: Stacks;
  readonly clock: Clock;
  readonly layout: Layout;
  readonly log: Log;
  readonly memberId: string;
  readonly leaseMs: number;
  /** Aborted once the keeper is closed, when no write can succeed any more. */
  readonly closed: AbortSignal;
  /** False before the app has bootstrapped, while it has left the group, and during shutdown. */
  isWorking(): boolean;
  /** Call when the keys that this replica announces have changed. */
  keysChanged(): void;
  readonly onError: (error: unknown) => void;
}
