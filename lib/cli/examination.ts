/** The measurements of `doctor`. Its only writes are to a node that nobody watches. */
import { hostname } from 'node:os';
import { readGroup } from '../group/group';
import { serverTimeMs } from '../group/server-time';
import { readMembership } from '../status/group-status';
import { messageOf } from '../support/errors';
import { formatAddress } from '../zookeeper/protocol';
import { CliError, exitCodeOf } from './exit';
import {
  type Finding,
  judgeAccess,
  judgeClock,
  judgeConnections,
  judgeLatency,
  judgeMaster,
  judgeSession,
} from './findings';
import { OperatorSession } from './session';
import type { Target } from './target';

/**
 * A replica has the keeper's connection, the app's connection, and a third on which the keeper
 * guards the locks of a blocked app.
 */
const CONNECTIONS_OF_A_REPLICA = 3;
const MAX_SAMPLES = 20;
const MAX_SAMPLING_MS = 2000;

interface Sample {
  readonly tookMs: number;
  readonly aheadMs: number;
}

export async function examine(target: Target, leaseMs?: number): Promise<Finding[]> {
  // Each server gets a session of its own, since one session for all would hide the servers that
  // are down.
  const sessions = target.servers.map(
    (server) => new OperatorSession({ ...target, servers: [server] }),
  );
  const tickets = await Promise.allSettled(sessions.map((session) => session.open()));
  const reached = tickets.findIndex(({ status }) => status === 'fulfilled');
  const findings = tickets.map((ticket, index): Finding => {
    if (ticket.status === 'fulfilled') {
      const detail = `${formatAddress(target.servers[index]!)} answers (${sessions[index]!.clientLabel}).`;
      return { check: 'server', result: 'ok', detail };
    }
    return { ...failure('server', ticket.reason), result: reached < 0 ? 'failed' : 'warning' };
  });
  const [session, ticket] = [sessions[reached], tickets[reached]];
  if (!session || ticket?.status !== 'fulfilled') return findings;

  findings.push(judgeSession(target.sessionTimeoutMs, ticket.value.timeoutMs));
  try {
    findings.push(
      await examineConnections(session, { ...target, servers: [target.servers[reached]!] }),
    );
    await session.findGroup();
    return [...findings, ...(await examineGroup(session, target, leaseMs))];
  } catch (error) {
    const isLost = error instanceof CliError && error.kind === 'unreachable';
    return [...findings, failure(isLost ? 'server' : 'access', error)];
  }
}

/** The replicas on this host have their two connections already, and each may need one more. */
async function examineConnections(session: OperatorSession, target: Target): Promise<Finding> {
  const { client, layout } = session.access;
  const { members } = await session.persist(() => readGroup(client, layout));
  const replicas = members.filter(({ record }) => record.host === hostname()).length;
  const needed = replicas > 0 ? replicas : CONNECTIONS_OF_A_REPLICA;
  const others: OperatorSession[] = [];
  let granted = 1;
  try {
    // The sessions are opened one after another, since a server does not count connections that it
    // has only just accepted.
    for (; granted < needed; granted++) {
      others.push(new OperatorSession(target));
      await others.at(-1)!.open();
    }
  } catch (error) {
    if (!(error instanceof CliError)) throw error;
  }
  await Promise.all(others.map((other) => other.close()));
  return judgeConnections(needed, granted);
}

async function examineGroup(
  session: OperatorSession,
  target: Target,
  leaseMs?: number,
): Promise<Finding[]> {
  const { client, layout } = session.access;
  const samples = await sampleWrites(session);
  const [{ master }, nowMs, lease] = await session.persist(() =>
    Promise.all([
      readMembership(session.access),
      serverTimeMs(client, layout),
      client.stat(layout.lease),
    ]),
  );
  // The quickest round trip leaves the least doubt about when the server read its clock.
  const quickest = samples.reduce((best, sample) => (sample.tookMs < best.tookMs ? sample : best));
  return [
    judgeAccess(session.isClosed, (target.auth && 'ZK_AUTH') ?? (target.sasl && 'ZK_SASL')),
    judgeLatency(
      samples.map(({ tookMs }) => tookMs),
      leaseMs ?? master?.leaseMs ?? target.leaseMs,
    ),
    judgeClock(Math.round(quickest.aheadMs)),
    judgeMaster(master, Math.max(nowMs - (lease?.mtimeMs ?? 0), 0)),
  ];
}

async function sampleWrites(session: OperatorSession): Promise<Sample[]> {
  const { client, layout, clock } = session.access;
  const untilMs = clock.monoMs() + MAX_SAMPLING_MS;
  const samples: Sample[] = [];
  while (samples.length < MAX_SAMPLES && clock.monoMs() < untilMs) {
    const sentAtMs = clock.monoMs();
    const serverMs = await session.persist(() => serverTimeMs(client, layout));
    const tookMs = clock.monoMs() - sentAtMs;
    samples.push({ tookMs, aheadMs: clock.wallMs() - tookMs / 2 - serverMs });
  }
  return samples;
}

function failure(check: Finding['check'], error: unknown): Finding {
  return { check, result: 'failed', detail: messageOf(error), exitCode: exitCodeOf(error) };
}
