/**
 * `nest start --watch` runs the app in a shell, and starts the next app when that shell has ended.
 * Debian's shell ends at the signal without waiting for the app, which still has its ports while it
 * drains. Under any other parent the ports are left open, since work that drains may need to call
 * its own app.
 */
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { readFileSync } from 'node:fs';
import type { Server } from 'node:net';
import type { Cancel, Clock } from '../support/clock';

/**
 * This channel reports every server that listens. Nest knows only of its main server, and not of
 * the servers of microservices or gateways.
 */
const LISTENING = 'tracing:net.server.listen:asyncEnd';
const POLL_MS = 50;

/** Frees the app's ports for the app that takes its place. */
export class WatchMode {
  private readonly shell = process.ppid;
  private readonly servers = new Set<Server>();
  private cancelPoll: Cancel | undefined;

  private constructor(private readonly clock: Clock) {
    subscribe(LISTENING, this.note);
  }

  /**
   * Gives undefined unless the app runs in a shell of the watcher. Call before any server listens.
   */
  static detect(clock: Clock): WatchMode | undefined {
    const words = grandparentCommand();
    const isWatched = words.includes('start') && words.some((word) => /^(--watch|-w)$/.test(word));
    return isWatched ? new WatchMode(clock) : undefined;
  }

  /**
   * Polls during the drain, and closes the servers once the shell has ended. Requests in flight go
   * on.
   */
  readonly freePortsOnceReplaced = (): void => {
    if (process.ppid === this.shell) {
      this.cancelPoll = this.clock.after(POLL_MS, this.freePortsOnceReplaced);
      return;
    }
    for (const server of this.servers) server.close();
  };

  dispose(): void {
    this.cancelPoll?.();
    unsubscribe(LISTENING, this.note);
  }

  private readonly note = (message: unknown): void => {
    const { server } = message as { server: Server };
    this.servers.add(server);
    server.once('close', () => this.servers.delete(server));
  };
}

/**
 * Gives no words on a system without `/proc`. That does no harm, since the shells of macOS and
 * Windows leave no app behind.
 */
function grandparentCommand(): string[] {
  try {
    const pid = /^PPid:\s*(\d+)/m.exec(readFileSync(`/proc/${process.ppid}/status`, 'utf8'))?.[1];
    return readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0');
  } catch {
    return [];
  }
}
