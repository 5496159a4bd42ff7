/**
 * The app's own connection, for records and listings. It is opened when it is first used. It owns
 * no znode, so its session may expire while the event loop is blocked.
 *
 * Assumption: its server and the keeper's may lag each other. Nothing that is read on one of the
 * two connections has to reflect what was seen on the other, unless a `sync` came between.
 */
import { EventEmitter } from 'node:events';
import { recordsClient } from '../group/access';
import type { Layout } from '../group/layout';
import type { KeeperSettings } from '../keeper/messages';
import { inCleanContext } from '../support/async-context';
import type { Cancel } from '../support/clock';
import type { Log } from '../support/log';
import { printable } from '../support/text';
import type { ZkClient } from '../zookeeper/client';
import { creatingClosed } from '../zookeeper/closed-group';
import type { Network } from '../zookeeper/group-session';
import type { Send } from '../zookeeper/protocol';
import { Session } from '../zookeeper/session';
import { type KeeperLink, UNREACHABLE_WARNING_MS } from './keeper-link';
import { Pacer } from './pacer';

/** `change` is one of `isCutOff`. */
export class RecordsLink extends EventEmitter<{ change: [] }> {
  readonly client: ZkClient;
  readonly pacer: Pacer;
  /** Its requests give way to all others. */
  readonly backgroundClient: ZkClient;
  /** For a while it has had no connection although the keeper has, so no job can run here. */
  isCutOff = false;
  private readonly session: Session;
  /** Calls wait for the first attempt to connect. After that they fail at once. */
  private state: 'unused' | Promise<void> | 'in use' | 'closed' = 'unused';
  private lastFailure = 'no answer';
  private cancelCheck: Cancel | undefined;

  constructor(
    private readonly network: Network,
    settings: KeeperSettings,
    layout: Layout,
    private readonly keeper: KeeperLink,
    private readonly log: Log,
  ) {
    super();
    const { connector, clock, random } = network;
    const session = (this.session = new Session(connector, clock, settings, random));
    const isClosed = (settings.auth ?? settings.sasl) !== undefined;
    const direct = isClosed ? creatingClosed(session.send, layout.root) : session.send;
    const send: Send = (request) => {
      if (this.state === 'unused') this.state = this.open();
      return typeof this.state === 'string'
        ? direct(request)
        : this.state.then(() => direct(request));
    };
    const { client, batcher } = recordsClient(session, send, { clock, layout, ...settings });
    this.client = client;
    this.pacer = new Pacer(clock, batcher);
    batcher.onRoom = this.pacer.poke;
    this.backgroundClient = client.paced(() => this.pacer.turn('background'));
    session.on('connected', () => this.check());
    session.on('disconnected', (reason) => {
      this.lastFailure = printable(reason);
      this.check();
    });
    keeper.on('change', () => this.check());
  }

  async close(): Promise<void> {
    this.state = 'closed';
    this.cancelCheck?.();
    await this.session.close();
  }

  private open(): Promise<void> {
    return new Promise((resolve) => {
      const tried = (): void => {
        if (this.state !== 'closed') this.state = 'in use';
        resolve();
      };
      this.session.prependOnceListener('connected', tried);
      this.session.prependOnceListener('disconnected', tried).once('closed', tried);
      // The socket would keep the context of the request that happened to need it first.
      inCleanContext(() => this.session.open());
    });
  }

  /** When both connections are down, the keeper's link says so. */
  private check(): void {
    const { client, keeper, log } = this;
    if (this.state === 'in use' && !client.connected && keeper.client.connected) {
      this.cancelCheck ??= this.network.clock.after(UNREACHABLE_WARNING_MS, () => {
        if (this.isCutOff) return;
        log.warn(
          `The keeper reaches ZooKeeper, but the app does not (${this.lastFailure}). Its jobs are left to other replicas. Each replica needs two connections; see maxClientCnxns.`,
        );
        this.setCutOff(true);
      });
      return;
    }
    this.cancelCheck?.();
    this.cancelCheck = undefined;
    if (!this.isCutOff || !client.connected) return;
    log.log('The app reaches ZooKeeper again.');
    this.setCutOff(false);
  }

  private setCutOff(isCutOff: boolean): void {
    this.isCutOff = isCutOff;
    this.emit('change');
  }
}
