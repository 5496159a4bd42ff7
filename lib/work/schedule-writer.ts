/**
 * Stores schedules. The calls that come while a batch is on its way form the next, and share its
 * look at the members and its count of the schedules.
 */
import Denque from 'denque';
import { type GroupAccess, retryBriefly } from '../group/access';
import { GroupFullError } from '../group/budget';
import { announcedKeys, readGroup } from '../group/group';
import { handlerKeys, taskKeys } from '../group/names';
import { declaredKeys } from '../group/placement';
import { serverTimeMs } from '../group/server-time';
import { MAX_IMPORTED, MAX_SCHEDULES } from '../jobs/limits';
import { mayHaveRun } from '../jobs/state/expiry';
import { blankRecord, type JobRecord } from '../jobs/state/record';
import { type JobChange, step } from '../jobs/state/step';
import { shardToJson } from '../jobs/store/codec';
import { DATA_PREFIX, dataFieldsOf } from '../jobs/store/data';
import { JobNode, weightOf } from '../jobs/store/job-node';
import { SchedulesRecord } from '../jobs/store/schedules-record';
import type { ScheduleRequest } from '../jobs/stored/define-schedule';
import type { JobClock } from '../jobs/time/job-time';
import { InvalidRequestError, LimitError, UnknownJobError } from '../support/call-errors';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import { quoted } from '../support/text';
import { nodeName, pathIn } from '../zookeeper/node-name';
import { hasCode, type Write, ZkError } from '../zookeeper/protocol';
import { decode, encode, newerFormat } from '../zookeeper/record';
import type { Reading } from '../zookeeper/record-node';
import type { Collector } from './collector';
import { bytesOf, childrenOf } from './footprint';

const MAX_BATCH = 1000;
const NEARLY_FULL = 0.95;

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
  readonly node: JobNode;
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
  readonly time: JobClock;
}

export class ScheduleWriter {
  private readonly calls = new Denque<Call>();
  private readonly loop: SerialLoop;

  constructor(
    private readonly access: GroupAccess,
    private readonly local: LocalSchedules,
    /** Only a replica makes room. */
    private readonly collector?: Collector,
  ) {
    // A step reports its errors to its callers.
    this.loop = new SerialLoop(
      access.clock,
      () => this.step(),
      () => {},
    );
  }

  store(request: ScheduleRequest): Promise<void> {
    return new Promise((resolve, reject) => {
      this.calls.push({ request, resolve, reject });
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
      await retryBriefly(this.access, (signal) =>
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
    const { client, layout, budget } = this.access;
    const refuse = ({ call }: Item, error: unknown): false => {
      const { name } = call.request;
      batch.delete(name);
      call.reject(call.mayHaveLanded ? new ZkError('disconnected', name) : error);
      return false;
    };
    let items = [...batch.values()].map((call): Item => {
      const path = pathIn(layout.schedules, call.request.name);
      return { call, node: new JobNode(this.access, path) };
    });
    // Finished schedules give way before the histories of the others do.
    if (budget.isTight) await this.collector?.makeRoom(batch.size, signal);
    let [group, tasks, handlers, survey] = await Promise.all([
      readGroup(client, layout),
      client.children(layout.tasks),
      client.children(layout.handlers),
      this.survey(items),
    ]);
    const keys = announcedKeys(group);
    const isKnown = (key: string): boolean => keys.has(key) || this.local.announces(key);
    items = items.filter((item) => {
      const problem =
        !item.call.mayHaveLanded && problemWith(item.call.request, isKnown, tasks, handlers);
      return !problem || refuse(item, problem);
    });

    const isImport = items.every(({ call }) => call.request.restored);
    const limit = isImport ? MAX_IMPORTED : MAX_SCHEDULES;
    if (survey.count > limit * NEARLY_FULL) this.collector?.prepare();

    while (items.length > 0) {
      items = items.filter(
        (item) => !isTooOld(item, survey) || refuse(item, tooOld(item.call.request)),
      );
      // Each replica takes its share of the free places, since the others may be storing too.
      let places = Math.ceil((limit - survey.count) / Math.max(group.members.length, 1));
      const admitted = items.filter(
        ({ call, found }) => found !== 'missing' || call.mayHaveLanded || places-- > 0,
      );
      const outcomes = new Map(
        await Promise.all(
          admitted.map(async (item) => [item, await this.attempt(item, survey, signal)] as const),
        ),
      );
      for (const outcome of outcomes.values()) if (hasCode(outcome, 'disconnected')) throw outcome;
      const isUnpaid = (item: Item): boolean =>
        outcomes.get(item) instanceof GroupFullError || hasCode(outcomes.get(item), 'quota');
      items = items.filter((item) => {
        const outcome = outcomes.get(item) ?? 'not stored';
        return (
          outcome === 'not stored' ||
          isUnpaid(item) ||
          (outcome !== 'stored' && refuse(item, outcome))
        );
      });
      if (items.length === 0) break;
      const mayHaveRoom =
        !admitted.every(isUnpaid) || (await this.collector?.makeRoom(items.length, signal));
      survey = await this.survey(items);
      if (mayHaveRoom) continue;
      items = items.filter((item) =>
        isUnpaid(item)
          ? refuse(item, outcomes.get(item))
          : survey.count < limit || refuse(item, tooMany(item.call.request, limit)),
      );
    }
  }

  /** Gives any error, so that all writes of a round have ended before one is dealt with. */
  private attempt(
    item: Item,
    survey: Survey,
    signal: AbortSignal,
  ): Promise<'stored' | 'not stored' | Error> {
    const writing = this.write(item, survey, signal);
    item.found = undefined;
    return writing.then(
      (isStored) => (isStored ? 'stored' : 'not stored'),
      (error: Error) => error,
    );
  }

  /** Also reads the records that have yet to be. Requests are served in order. */
  private async survey(items: Item[]): Promise<Survey> {
    const { client, layout } = this.access;
    const finds = items.map(async (item) => {
      if (item.found) return;
      item.node.forget();
      item.found = (await item.node.find()) ?? 'missing';
    });
    const [serverMs, parent] = await Promise.all([
      serverTimeMs(client, layout),
      client.get(layout.schedules),
      ...finds,
    ]);
    if (!parent) await client.ensure(layout.schedules);
    const { clearedThrough = -Infinity } = decode(SchedulesRecord, parent?.data).record ?? {};
    return { count: parent?.stat.childCount ?? 0, clearedThrough, serverMs };
  }

  /** False if the znode is not as it was found. */
  private async write(
    { call, node, found }: Item,
    { serverMs }: Survey,
    signal: AbortSignal,
  ): Promise<boolean> {
    const { request } = call;
    const { name, restored: backup } = request;
    const { path } = node;
    const base = found === 'missing' ? undefined : found;
    if (base?.kind === 'newer') throw newerFormat(`Job ${quoted(name)}`);
    const old = base?.record ?? blankRecord(name);
    const children = base ? await childrenOf(this.access, { path, ...base }) : [];
    const oldData = children.find((child) => child.name === old.definition.dataNode);
    const data = dataFieldsOf(request.data, oldData && old.definition);

    const { placement, shards } = (old.isRemoved && backup ? backup.record : old).definition;
    const { schedule, zoneIsPinned, handler } = request;
    const times = { ...schedule.source, zoneIsPinned };
    const change = {
      definition: { times, schedule, placement, shards, handler, ...data },
      formerData: oldData?.data,
    };
    const event: JobChange = backup
      ? { type: 'import', ...change, backup, isMissing: !base }
      : { type: 'define', ...change };
    const record = step(old, event, this.local.time.nowMs(name, serverMs));
    if (record === old) return true;

    const added: [name: string, text: string, bytes: number][] = [];
    if (data.dataNode !== undefined && data.dataNode !== oldData?.name) {
      added.push([data.dataNode, request.data!, Buffer.byteLength(request.data!)]);
    }
    for (const [index, shard] of (!base && backup?.isNewHere && backup.shards) || []) {
      const text = encode(shardToJson(shard));
      added.push([String(index), text, weightOf(shard, Buffer.byteLength(text))]);
    }
    const unused = children.filter(
      (child) => child.name.startsWith(DATA_PREFIX) && child.name !== data.dataNode,
    );
    const writes = [
      ...added.map(([child, text]): Write => ({
        op: 'create',
        path: `${path}/${child}`,
        mode: 'persistent',
        data: text,
      })),
      ...unused.map(({ deletion }) => deletion),
    ];
    const otherBytes =
      added.reduce((sum, [, , bytes]) => sum + path.length + bytes, 0) - bytesOf(unused);
    const options = { payer: 'call', edited: name, writes, otherBytes } as const;
    call.isWritten = true;
    return base
      ? (await node.write(base, record, signal, options)) !== undefined
      : node.create(record, options);
  }
}

function tooMany({ name }: ScheduleRequest, limit: number): Error {
  return new LimitError(
    `Schedule ${quoted(name)} is one too many: the limit is ${limit} stored schedules.`,
  );
}

function tooOld({ name }: ScheduleRequest): Error {
  return new InvalidRequestError(
    'at',
    `Schedule ${quoted(name)}: its "at" is too old. A one-off of that name and time may have run and been cleared away, so it is not stored. To run it now, give the present time.`,
  );
}

function isTooOld({ call, found }: Item, survey: Survey): boolean {
  const { schedule, restored } = call.request;
  const { time } = schedule.source;
  if (typeof time !== 'number' || (restored && restored.record.through >= time)) return false;
  const record = found === 'missing' ? undefined : found?.record;
  // A group that has never had it cannot have forgotten it for its age.
  return mayHaveRun(
    time,
    record,
    restored?.isNewHere ? { ...survey, serverMs: -Infinity } : survey,
  );
}

/** `tasks` and `handlers` are the names of their znodes. */
function problemWith(
  { name, handler, restored }: ScheduleRequest,
  isKnown: (key: string) => boolean,
  tasks: string[] = [],
  handlers: string[] = [],
): Error | undefined {
  const subject = `Schedule ${quoted(name)}`;
  if (!restored && !handlers.includes(nodeName(handler)) && !handlerKeys(handler).some(isKnown)) {
    return new UnknownJobError(
      handler,
      `${subject}: no replica has the handler ${quoted(handler)}, or has had it. Declare it with @OnJob().`,
    );
  }
  const isTask = tasks.includes(nodeName(name)) && taskKeys(name).some(isKnown);
  if (!isTask && !declaredKeys(name).some(isKnown)) return undefined;
  return new InvalidRequestError(
    'name',
    `${subject}: a ${isTask ? 'task' : 'declared job'} has that name.`,
  );
}
