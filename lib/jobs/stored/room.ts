/**
 * Makes room in a full group by clearing away finished one-offs, oldest first. It remembers which
 * schedules cannot have finished, so that it reads few of them each time.
 */
import type { GroupAccess } from '../../group/access';
import { serverTimeMs } from '../../group/server-time';
import { nodeName } from '../../zookeeper/node-name';
import { type Reading, RecordNode } from '../../zookeeper/record-node';
import { MAX_SCHEDULES } from '../job';
import { JobRecord, oneOffTimeOf } from '../record/records';
import { clearAway, expiresAtMs, isFinished, lastTimeOf, SchedulesRecord } from './expiry';

const READ_AT_ONCE = 100;
/** The share of all places that is freed at once, at most. */
const CLEARED_SHARE = 0.1;
const FULL_FOR_MS = 1000;
/** In case a caller died between its edit and its command. */
const REMEMBERED_MS = 120_000;

/** Times are on the server's clock. */
interface Outlook {
  /** Its place in the order of clearing. It cannot go before then. */
  readonly timeMs: number;
  /** It was overdue when it was last read, and is read after the others until then. */
  readonly lastUntilMs: number;
}

interface Finished {
  readonly name: string;
  readonly reading: Reading<JobRecord>;
}

export class Room {
  /** By the name of the znode. */
  private readonly outlooks = new Map<string, Outlook>();
  private forgetAtMs = 0;
  private fullUntilMs = 0;

  constructor(private readonly access: GroupAccess) {}

  /** These schedules, or any, have been edited. */
  forget(names?: readonly string[]): void {
    if (!names) this.outlooks.clear();
    else if (this.outlooks.size > 0) for (const name of names) this.outlooks.delete(nodeName(name));
  }

  /** False if no place has become free, here or by another replica's doing. */
  async make(wanted: number, signal: AbortSignal): Promise<boolean> {
    const { client, bulkClient, layout, clock } = this.access;
    const [serverMs, names = []] = await Promise.all([
      serverTimeMs(client, layout),
      client.children(layout.schedules),
    ]);
    if (names.length < MAX_SCHEDULES) return true;
    const finished = await this.findFinished(names, wanted, serverMs);
    // The newer half stays, or else calls that are on their way would be refused as too old.
    const doomed = finished.slice(0, Math.max(wanted, finished.length / 2));
    const clearedThrough = Math.max(...doomed.map(({ reading }) => lastTimeOf(reading.record)));
    if (clearedThrough > -Infinity) {
      await new RecordNode(client, layout.schedules, SchedulesRecord).update(({ kind, record }) => {
        if (kind === 'newer') {
          throw new Error('The group uses a newer format; upgrade nestjs-zk-leader.');
        }
        return record && record.clearedThrough >= clearedThrough
          ? undefined
          : { ...record, clearedThrough };
      }, signal);
    }
    const clear = ({ name, reading }: Finished): Promise<boolean> => {
      this.outlooks.delete(name);
      return clearAway(bulkClient, `${layout.schedules}/${name}`, reading, signal);
    };
    await Promise.all(doomed.map(clear));
    if (doomed.length === 0) this.fullUntilMs = clock.monoMs() + FULL_FOR_MS;
    return doomed.length > 0;
  }

  /** Oldest first. It stops where those begin that have yet to run, once it has enough. */
  private async findFinished(
    names: string[],
    wanted: number,
    serverMs: number,
  ): Promise<Finished[]> {
    const { outlooks } = this;
    const nowMs = this.access.clock.monoMs();
    const present = new Set(nowMs < this.forgetAtMs ? names : []);
    if (present.size === 0) this.forgetAtMs = nowMs + REMEMBERED_MS;
    for (const name of outlooks.keys()) if (!present.has(name)) outlooks.delete(name);
    const unread = names.filter((name) => !outlooks.has(name));
    await Promise.all(unread.map((name) => this.read(name, serverMs)));

    const isLast = ({ lastUntilMs }: Outlook): boolean => lastUntilMs > serverMs;
    const candidates = [...outlooks]
      .filter(([, each]) => each.timeMs <= serverMs && !(isLast(each) && nowMs < this.fullUntilMs))
      .toSorted(([, a], [, b]) => Number(isLast(a)) - Number(isLast(b)) || a.timeMs - b.timeMs);
    const finished: Finished[] = [];
    const enough = 2 * Math.max(wanted, MAX_SCHEDULES * CLEARED_SHARE);
    while (candidates.length > 0 && finished.length < enough) {
      const some = candidates.splice(0, READ_AT_ONCE);
      const found = (await Promise.all(some.map(([name]) => this.read(name, serverMs)))).flat();
      finished.push(...found);
      if (found.length < some.length / 2 && finished.length >= wanted) break;
    }
    const timeOf = ({ reading }: Finished): number => lastTimeOf(reading.record);
    return finished.toSorted((a, b) => Math.sign(timeOf(a) - timeOf(b)) || 0);
  }

  /** Gives the schedule if it can go now. */
  private async read(name: string, serverMs: number): Promise<Finished[]> {
    const { bulkClient, layout } = this.access;
    const reading = await new RecordNode(
      bulkClient,
      `${layout.schedules}/${name}`,
      JobRecord,
    ).find();
    if (!reading) return (this.outlooks.delete(name), []);
    const timeMs = clearableAtMs(reading);
    const canGo = timeMs <= serverMs && isFinished(reading.record);
    const overdueMs = canGo ? 0 : Math.min(serverMs - timeMs, REMEMBERED_MS);
    this.outlooks.set(name, { timeMs, lastUntilMs: serverMs + overdueMs });
    return canGo ? [{ name, reading }] : [];
  }
}

/** The earliest time at which the znode can go, if it has finished by then. */
function clearableAtMs({ kind, record, stat }: Reading<JobRecord>): number {
  // Its maker may be about to write it.
  if (kind === 'empty') return expiresAtMs(undefined, stat);
  if (!record || (!record.removed && oneOffTimeOf(record) === undefined)) return Infinity;
  return lastTimeOf(record);
}
