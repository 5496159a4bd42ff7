import type { EditAnnouncer } from '../group/commands';
import type { Layout } from '../group/layout';
import type { PlacementView } from '../group/placement-view';
import type { KeeperLink } from '../link/keeper-link';
import type { Leadership } from '../link/leadership';
import type { Clock } from '../support/clock';
import type { Log } from '../support/log';
import type { Claims } from './claims';

/** What a replica gives to all that work under claims. */
export interface MemberContext {
  readonly link: KeeperLink;
  readonly leadership: Leadership;
  readonly claims: Claims;
  readonly view: PlacementView;
  readonly edits: EditAnnouncer;
  readonly clock: Clock;
  readonly layout: Layout;
  readonly log: Log;
  readonly memberId: string;
  readonly leaseMs: number;
  /** Aborted once the keeper is closed, when no write can succeed any more. */
  readonly closed: AbortSignal;
  /** False before the app has bootstrapped, while it has left the group, and during shutdown. */
  isWorking(): boolean;
  /** The keys that this replica announces have changed. */
  keysChanged(): void;
  readonly onError: (error: unknown) => void;
}
