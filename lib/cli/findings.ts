/** What `doctor` makes of its measurements. No I/O. */
import { BROKEN_CLOCK_MS } from '../jobs/limits';
import { ON_TIME_MS } from '../jobs/state/record';
import type { MasterStatus } from '../status/group-status';
import { formatDuration } from '../support/duration';
import { quoted } from '../support/text';

export interface Finding {
  readonly check: 'server' | 'session' | 'connections' | 'access' | 'latency' | 'clock' | 'master';
  readonly result: 'ok' | 'warning' | 'failed';
  readonly detail: string;
  /** The figures behind `detail`. */
  readonly measured?: Record<string, number>;
  /** Set for a failure that has an exit code of its own. */
  readonly exitCode?: number;
}

export function judgeSession(askedMs: number, grantedMs: number): Finding {
  const finding = { check: 'session', measured: { askedMs, grantedMs } } as const;
  if (grantedMs === askedMs) {
    return { ...finding, result: 'ok', detail: `The timeout of ${askedMs} ms is granted.` };
  }
  const [limit, effect] =
    grantedMs < askedMs
      ? ['maxSessionTimeout', 'a run that is cut off is aborted sooner']
      : ['minSessionTimeout', 'the job of a lost host waits longer'];
  const detail = `Asked for ${askedMs} ms, granted ${grantedMs} ms by the server's ${limit}: ${effect}.`;
  return { ...finding, result: 'warning', detail };
}

export function judgeConnections(needed: number, granted: number): Finding {
  const finding = { check: 'connections', measured: { needed, granted } } as const;
  if (granted >= needed) {
    return { ...finding, result: 'ok', detail: 'The server takes enough of them from this host.' };
  }
  const detail = `The server took ${granted} of ${needed} from this host. Allow three for each replica in maxClientCnxns, or a lock is lost while its holder's event loop is blocked.`;
  return { ...finding, result: 'warning', detail };
}

/** `variable` names the environment variable that holds credentials, if one is set. */
export function judgeAccess(isClosed: boolean, variable: string | undefined): Finding {
  const allowed = 'Reads and writes are allowed';
  if (isClosed) {
    return { check: 'access', result: 'ok', detail: `${allowed}; the group has access control.` };
  }
  const open = 'the group is open to anyone who can reach ZooKeeper';
  return variable
    ? { check: 'access', result: 'warning', detail: `${variable} is set here, but ${open}.` }
    : { check: 'access', result: 'ok', detail: `${allowed}; ${open}.` };
}

/**
 * The check fails if the median write takes over a quarter of the lease. A renewal is due that
 * often, and a replica gives up on a server that takes that long to answer.
 */
export function judgeLatency(samplesMs: number[], leaseMs: number): Finding {
  const sorted = samplesMs.map((ms) => Math.round(ms * 10) / 10).toSorted((a, b) => a - b);
  const medianMs = sorted[Math.floor(sorted.length / 2)]!;
  const worstMs = sorted.at(-1)!;
  const finding = { check: 'latency', measured: { medianMs, worstMs, leaseMs } } as const;
  const facts = `A write takes ${medianMs} ms, at worst ${worstMs} ms of ${sorted.length}; leaseMs is ${leaseMs}.`;
  if (worstMs <= leaseMs / 8) return { ...finding, result: 'ok', detail: facts };
  const neededMs = Math.ceil((worstMs * 8) / 500) * 500;
  return {
    ...finding,
    result: medianMs > leaseMs / 4 ? 'failed' : 'warning',
    detail: `${facts} The master may lose its term; raise leaseMs to ${neededMs}.`,
  };
}

export function judgeClock(aheadMs: number): Finding {
  const finding = { check: 'clock', measured: { aheadMs } } as const;
  const skewMs = Math.abs(aheadMs);
  const facts = `This host is ${formatDuration(skewMs)} ${aheadMs < 0 ? 'behind' : 'ahead of'} the server.`;
  if (skewMs <= ON_TIME_MS) return { ...finding, result: 'ok', detail: facts };
  return {
    ...finding,
    result: skewMs > BROKEN_CLOCK_MS ? 'failed' : 'warning',
    detail: `${facts} Ticks would start that much early or late; check NTP on both.`,
  };
}

export function judgeMaster(master: MasterStatus | undefined, leaseAgeMs: number): Finding {
  if (!master) {
    return { check: 'master', result: 'failed', detail: 'There is none. Is the app running?' };
  }
  const who = `${quoted(master.id)}, in term ${master.term},`;
  const finding = { check: 'master', measured: { leaseAgeMs } } as const;
  return leaseAgeMs <= master.leaseMs
    ? { ...finding, result: 'ok', detail: `${who} is renewing its lease.` }
    : {
        ...finding,
        result: 'failed',
        detail: `${who} has not renewed its lease for ${formatDuration(leaseAgeMs)}.`,
      };
}
