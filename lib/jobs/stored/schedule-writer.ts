/**
 * Stores schedules. The calls that come while a batch is on its way form the next, and share its
 * look at the members, its count of the schedules and its command.
 */
import Denque from 'denque';
import { type GroupAccess, patiently } from '../../group/access';
import { announcedKeys, readGroup } from '../../group/group';
import { handlerKeys, taskKeys } from '../../group/names';
import { declaredKeys } from '../../group/placement';
import { serverTimeMs } from '../../group/server-time';
import { type NextStep, SerialLoop } from '../../support/serial-loop';
import { quoted } from '../../support/text';
import { nodeName } from '../../zookeeper/node-name';
import { hasCode, ignoring, ZkError } from '../../zookeeper/protocol';
import { decode, encode } from '../../zookeeper/record';
import { type Reading, RecordNode } from '../../zookeeper/record-node';
import { mayHaveHappened, newerFormat } from '../admin/errors';
import { MAX_SCHEDULES } from '../job';
import { JobRecord } from '../record/records';
import type { JobTime } from '../time/job-time';
import { dataFieldsOf, deleteUnusedData, hasManyUnused, readData } from './data';
import type { ScheduleRequest } from './define-schedule';
import { mayHaveRun, SchedulesRecord } from './expiry';
import { needsPin, recordFor, withPin } from './replace';
import { Room } from './room';

const MAX_BATCH = 500;
const TOO_OLD =
  'its "at" is too old. A one-off of that name and time may have run and been cleared away, so it is not stored. To run it now, give the present time.';

interface Call {
  readonly request: ScheduleRequest;
  readonly resolve: () => void;
  readonly reject: (error: unknown) => void;
  isWritten?: boolean;
  /** A write of it was on its way when the connection broke, so no refusal is certain any more. */
  mayHaveLanded?: boolean;
}

interface Item {
  readonly call: Call;
  readonly node: RecordNode<JobRecord>;
  /** Undefined while it has yet to be read, and 'missing' if it takes a new place. */
  found?: Reading<JobRecord> | 'missing';
}

/** What all calls of a round are judged by. It is read after their records. */
interface Survey {
  readonly count: number;
  readonly clearedThrough: number;
  readonly serverMs: number;
}

export interface LocalSchedules {
  /** The keys of this replica, which the group may not have heard of yet. */
  announces(key: string): boolean;
  reload(names: string[]): void;
}

export class ScheduleWriter {
  private readonly calls = new Denque<Call>();
  private readonly loop: SerialLoop;
  readonly room: Room;

  constructor(
    private readonly access: GroupAccess,
    private readonly time: JobTime,
    private readonly local: LocalSchedules,
  ) {
    this.room = new Room(access);
    // A step reports its errors to its callers.
    this.loop = new SerialLoop(
      access.clock,
      () => this.step(),
      () => {},
    );
  }

  store(request: ScheduleRequest): Promise<void> {
    return new Promise((resolve, reject) => {
      const fail = (error: unknown): void =>
        reject(mayHaveHappened(`Schedule ${quoted(request.name)}`, error));
      this.calls.push({ request, resolve, reject: fail });
      this.loop.wake();
    });
  }

  private async step(): Promise<NextStep> {
    const batch = new Map<string, Call>();
    // Two calls for one name take effect in their order.
    while (
      batch.size < MAX_BATCH &&
      this.calls.length > 0 &&
      !batch.has(this.calls.peekFront()!.request.name)
    ) {
      const call = this.calls.shift()!;
      batch.set(call.request.name, call);
    }
    if (batch.size === 0) return undefined;
    try {
      await patiently(this.access, (signal) =>
        this.storeAll(batch, signal).catch((error: unknown) => {
          for (const call of batch.values()) call.mayHaveLanded ||= call.isWritten;
          throw error;
        }),
      );
      for (const { resolve } of batch.values()) resolve();
    } catch (error) {
      const waiting = hasCode(error, 'disconnected')
        ? (this.calls.splice(0, this.calls.length) ?? [])
        : [];
      for (const { reject } of [...batch.values(), ...waiting]) reject(error);
    }
    return 0;
  }

  /** Safe to repeat. A call that is refused leaves the batch. */
  private async storeAll(batch: Map<string, Call>, signal: AbortSignal): Promise<void> {
    const { client, layout, edits } = this.access;
    const refuse = ({ call }: Item, problem: unknown): false => {
      const { name } = call.request;
      batch.delete(name);
      if (call.mayHaveLanded) return (call.reject(new ZkError('disconnected', name)), false);
      call.reject(
        typeof problem === 'string' ? new Error(`Schedule ${quoted(name)}${problem}`) : problem,
      );
      return false;
    };
    let items = [...batch.values()].map((call): Item => {
      const path = `${layout.schedules}/${nodeName(call.request.name)}`;
      return { call, node: new RecordNode(client, path, JobRecord) };
    });
    let [group, tasks, survey] = await Promise.all([
      readGroup(client, layout),
      client.children(layout.tasks),
      this.survey(items),
    ]);
    const keys = announcedKeys(group);
    const isKnown = (key: string): boolean => keys.has(key) || this.local.announces(key);
    items = items.filter((item) => {
      const problem = !item.call.mayHaveLanded && problemWith(item.call.request, isKnown, tasks);
      return !problem || refuse(item, `: ${problem}`);
    });

    while (items.length > 0) {
      items = items.filter((item) => !isTooOld(item, survey) || refuse(item, `: ${TOO_OLD}`));
      // Each replica takes its share of the free places, since the others may be storing too.
      let places = Math.ceil((MAX_SCHEDULES - survey.count) / Math.max(group.members.length, 1));
      const admitted = items.filter(
        ({ call, found }) => found !== 'missing' || call.mayHaveLanded || places-- > 0,
      );
      const results = await Promise.allSettled(admitted.map((item) => this.write(item, signal)));
      const settled = new Set<Item>();
      for (const [index, result] of results.entries()) {
        const item = admitted[index]!;
        if (result.status === 'rejected') {
          if (hasCode(result.reason, 'disconnected')) throw result.reason;
          refuse(item, result.reason);
        }
        if (result.status === 'rejected' || result.value) settled.add(item);
        item.found = undefined;
      }
      items = items.filter((item) => !settled.has(item));
      if (items.length === 0) break;
      const mayHaveRoom = admitted.length > 0 || (await this.room.make(items.length, signal));
      survey = await this.survey(items);
      if (mayHaveRoom || survey.count < MAX_SCHEDULES) continue;
      const full = ` is one too many: the limit is ${MAX_SCHEDULES} stored schedules.`;
      items = items.filter((item) => refuse(item, full));
    }
    this.local.reload([...batch.keys()]);
    await Promise.all([...batch.keys()].map((name) => edits.announce(name, signal)));
  }

  /** Also reads the records that have yet to be. Requests are served in order. */
  private async survey(items: Item[]): Promise<Survey> {
    const { client, layout } = this.access;
    const finds = items.map(async (item) => {
      if (item.found) return;
      item.node.forget();
      item.found = (await item.node.find()) ?? 'missing';
    });
    const hasOneOffs = items.some(
      ({ call }) => typeof call.request.schedule.source.time === 'number',
    );
    const [serverMs, parent] = await Promise.all([
      hasOneOffs ? serverTimeMs(client, layout) : 0,
      client.get(layout.schedules),
      ...finds,
    ]);
    if (!parent) await client.ensure(layout.schedules);
    const { clearedThrough = -Infinity } = decode(SchedulesRecord, parent?.data).record ?? {};
    return { count: parent?.stat.childCount ?? 0, clearedThrough, serverMs };
  }

  /** False if the znode is not as it was found. */
  private async write({ call, node, found }: Item, signal: AbortSignal): Promise<boolean> {
    const { client } = this.access;
    const { request } = call;
    const { path } = node;
    call.isWritten = true;
    const nowMs = this.time.nowMs(request.name);
    if (found === 'missing') {
      const data = dataFieldsOf(request.data);
      const text = data.dataNode ? '' : encode(recordFor(request, data, undefined, nowMs)!);
      const isCreated = await client.create(path, text).catch(ignoring('exists', 'no-node'));
      if (!isCreated || !data.dataNode) return Boolean(isCreated);
    }
    const base = found === 'missing' ? await node.find() : found;
    if (!base || (found === 'missing' && base.kind !== 'empty')) return false;
    if (base.kind === 'newer') throw newerFormat(request.name);
    const old = base.record;
    if (old && (await hasManyUnused(client, path, base))) {
      const rewritten = await node.write(base, old, signal);
      if (rewritten) await deleteUnusedData(client, path, rewritten);
      return false;
    }

    const hasData = old?.dataNode !== undefined && (await client.stat(`${path}/${old.dataNode}`));
    const data = dataFieldsOf(request.data, hasData ? old : undefined);
    let record = recordFor(request, data, base, nowMs);
    if (old && record && needsPin(old, record) && (hasData || old.dataNode === undefined)) {
      record = withPin(record, { handler: old.handler, data: await readData(client, path, old) });
    }
    if (record && data.dataNode && data.dataNode !== old?.dataNode) {
      const created = client.create(`${path}/${data.dataNode}`, request.data!);
      if (!(await created.catch(ignoring('no-node')))) return false;
    }
    const stored = record ? await node.write(base, record, signal) : base;
    if (stored && base.stat.childCount > 0) await deleteUnusedData(client, path, stored);
    return stored !== undefined;
  }
}

function isTooOld({ call, found }: Item, survey: Survey): boolean {
  const { time } = call.request.schedule.source;
  const record = found === 'missing' ? undefined : found?.record;
  return typeof time === 'number' && mayHaveRun(time, record, survey);
}

/** `tasks` are the names of their znodes. */
function problemWith(
  { name, handler }: ScheduleRequest,
  isKnown: (key: string) => boolean,
  tasks: string[] = [],
): string | undefined {
  if (!handlerKeys(handler).some(isKnown)) {
    return `no replica has the handler ${quoted(handler)}. Declare it with @OnJob().`;
  }
  if (tasks.includes(nodeName(name)) && taskKeys(name).some(isKnown)) {
    return 'a task has that name.';
  }
  return declaredKeys(name).some(isKnown) ? 'a declared job has that name.' : undefined;
}
