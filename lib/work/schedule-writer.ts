/**
 * Stores schedules in batches. The calls that come while a batch is on its way form the next batch.
 * The calls of a batch share one reading of the members and one count of the schedules.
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
import type { JobRecord } from '../jobs/state/record';
import { JobNode } from '../jobs/store/job-node';
import { SchedulesRecord } from '../jobs/store/schedules-record';
import type { ScheduleRequest } from '../jobs/stored/define-schedule';
import type { JobClock } from '../jobs/time/job-time';
import { InvalidRequestError, LimitError, UnknownJobError } from '../support/call-errors';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import { quoted } from '../support/text';
import { nodeName, pathIn } from '../zookeeper/node-name';
import { hasCode, ZkError } from '../zookeeper/protocol';
import { decode } from '../zookeeper/record';
import type { Reading } from '../zookeeper/record-node';
import type { Collector } from './collector';
import { writeSchedule } from './write-schedule';

const MAX_BATCH = 1000;
const NEARLY_FULL = 0.95;

interface Call {
  readonly request: ScheduleRequest;
  readonly resolve: () => void;
  readonly reject: (error: unknown) => void;
  wasSent?: boolean;
  /**
   * A write for this call was on its way when the connection broke. The schedule may be stored, so
   * the caller cannot be told for certain that it was refused.
   */
  mayHaveLanded?: boolean;
}

interface Item {
  readonly call: Call;
  readonly node: JobNode;
  /**
   * The reading of the schedule's znode, or undefined until the znode has been read. It is
   * 'missing' if there is no znode, so that the schedule would add to the group's count.
   */
  found?: Reading<JobRecord> | 'missing';
}

/**
 * The state of the group by which all calls of a round are judged. It is read after the records of
 * those calls.
 */
interface Survey {
  readonly count: number;
  readonly clearedThrough: number;
  readonly serverMs: number;
}

export interface LocalSchedules {
  /** Whether this replica has the key. The group may not have heard of the key yet. */
  announces(key: string): boolean;
  readonly time: JobClock;
}

export class ScheduleWriter {
  private readonly calls = new Denque<Call>();
  private readonly loop: SerialLoop;

  constructor(
    private readonly access: GroupAccess,
    private readonly local: LocalSchedules,
    /** Only a replica clears away schedules to make room. The command line has no collector. */
    private readonly collector?: Collector,
  ) {
    // The loop needs no error handler, since a step rejects the calls of its batch with any error.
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
          for (const call of batch.values()) call.mayHaveLanded ||= call.wasSent;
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
    /** The items that have been neither stored nor refused. */
    const open = new Set<Item>();
    const refuse = (item: Item, error: unknown): void => {
      const { call } = item;
      open.delete(item);
      batch.delete(call.request.name);
      call.reject(call.mayHaveLanded ? new ZkError('disconnected', call.request.name) : error);
    };
    for (const [name, call] of batch) {
      open.add({ call, node: new JobNode(this.access, pathIn(layout.schedules, name)) });
    }
    // In a tight group, finished schedules are cleared away before any history is cut short.
    if (budget.isTight) await this.collector?.makeRoom(batch.size, signal);
    let [group, tasks, handlers, survey] = await Promise.all([
      readGroup(client, layout),
      client.children(layout.tasks),
      client.children(layout.handlers),
      this.survey([...open]),
    ]);
    const keys = announcedKeys(group);
    const isKnown = (key: string): boolean => keys.has(key) || this.local.announces(key);
    for (const item of open) {
      const { request, mayHaveLanded } = item.call;
      const problem = !mayHaveLanded && problemWith(request, isKnown, tasks, handlers);
      if (problem) refuse(item, problem);
    }
    const isImport = [...open].every(({ call }) => call.request.restored);
    const limit = isImport ? MAX_IMPORTED : MAX_SCHEDULES;
    if (survey.count > limit * NEARLY_FULL) this.collector?.prepare();

    while (open.size > 0) {
      for (const item of open) if (isTooOld(item, survey)) refuse(item, tooOld(item.call.request));
      // The other replicas may be storing schedules too, so each replica takes only its share of
      // the places that are left below the limit.
      let places = Math.ceil((limit - survey.count) / Math.max(group.members.length, 1));
      const admitted = [...open].filter(
        ({ call, found }) => found !== 'missing' || call.mayHaveLanded || places-- > 0,
      );
      const outcomes = await Promise.all(
        admitted.map((item) => this.attempt(item, survey, signal)),
      );
      for (const outcome of outcomes) if (hasCode(outcome, 'disconnected')) throw outcome;
      const outOfBytes = new Map<Item, Error>();
      for (const [index, outcome] of outcomes.entries()) {
        const item = admitted[index]!;
        if (outcome === 'stored') open.delete(item);
        else if (outcome instanceof GroupFullError || hasCode(outcome, 'quota')) {
          outOfBytes.set(item, outcome);
        } else if (outcome !== 'not stored') refuse(item, outcome);
      }
      if (open.size === 0) break;

      const isFull = outOfBytes.size === admitted.length;
      const mayHaveRoom = !isFull || (await this.collector?.makeRoom(open.size, signal));
      survey = await this.survey([...open]);
      if (mayHaveRoom) continue;
      for (const item of open) {
        if (outOfBytes.has(item)) refuse(item, outOfBytes.get(item));
        else if (survey.count >= limit) refuse(item, tooMany(item.call.request, limit));
      }
    }
  }

  /**
   * Resolves with an error instead of rejecting, so that all writes of a round have ended before
   * any error is dealt with.
   */
  private attempt(
    item: Item,
    { serverMs }: Survey,
    signal: AbortSignal,
  ): Promise<'stored' | 'not stored' | Error> {
    const { call, node, found } = item;
    const target = {
      node,
      base: found === 'missing' ? undefined : found,
      nowMs: this.local.time.nowMs(call.request.name, serverMs),
      onWrite: () => (call.wasSent = true),
    };
    item.found = undefined;
    return writeSchedule(this.access, call.request, target, signal).then(
      (isStored) => (isStored ? 'stored' : 'not stored'),
      (error: Error) => error,
    );
  }

  /**
   * Reads the survey, and the record of each item that has not been read yet. Requests are served
   * in order, so the survey is no older than those records.
   */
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
  // A group to which the backup is new has never had this one-off, so the group cannot have deleted
  // its record for its age.
  return mayHaveRun(
    time,
    record,
    restored?.isNewHere ? { ...survey, serverMs: -Infinity } : survey,
  );
}

/** `tasks` and `handlers` are the znode names of the group's tasks and handlers. */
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
