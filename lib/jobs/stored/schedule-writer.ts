/**
 * Stores schedules. The calls that come while a batch is on its way form the next, and share its
 * look at the members, its count of the schedules and its command.
 */
import Denque from 'denque';
import { type GroupAccess, patiently } from '../../group/access';
import { announcedKeys, readGroup } from '../../group/group';
import { declaredKeys } from '../../group/placement';
import { type NextStep, SerialLoop } from '../../support/serial-loop';
import { quoted } from '../../support/text';
import { nodeName } from '../../zookeeper/node-name';
import { hasCode, ignoring } from '../../zookeeper/protocol';
import { readRecords } from '../../zookeeper/read-records';
import { encode } from '../../zookeeper/record';
import { type Reading, RecordNode } from '../../zookeeper/record-node';
import { mayHaveHappened, newerFormat } from '../admin/errors';
import { deleteJob } from '../admin/prune';
import { MAX_JOBS } from '../job';
import { Draft } from '../record/draft';
import { adoptSchedule } from '../record/plan';
import { JobRecord } from '../record/records';
import { firstRecord } from '../record/registration';
import type { JobTime } from '../time/job-time';
import { dataFieldsOf, deleteUnusedData } from './data';
import type { ScheduleRequest } from './define-schedule';
import { keptForMs } from './expiry';
import { handlerKeys } from './handler';

const MAX_BATCH = 500;
/** Room is made for this many at once, since that takes a reading of all. */
const EVICTED_AT_ONCE = 1000;
const FULL_FOR_MS = 1000;

interface Call {
  readonly request: ScheduleRequest;
  readonly resolve: () => void;
  readonly reject: (error: unknown) => void;
}

interface Item extends Call {
  readonly node: RecordNode<JobRecord>;
  readonly reading: Reading<JobRecord> | undefined;
}

export interface LocalSchedules {
  /** The keys of this replica, which the group may not have heard of yet. */
  announces(key: string): boolean;
  reload(names: string[]): void;
}

export class ScheduleWriter {
  private readonly calls = new Denque<Call>();
  private readonly loop: SerialLoop;
  private fullUntilMs = 0;

  constructor(
    private readonly access: GroupAccess,
    private readonly time: JobTime,
    private readonly local: LocalSchedules,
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
      await patiently(this.access, (signal) => this.storeAll(batch, signal));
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
    const refuse = ({ request, reject }: Call, error: unknown): false => {
      batch.delete(request.name);
      reject(error);
      return false;
    };
    const [group, parent, ...found] = await Promise.all([
      readGroup(client, layout),
      client.stat(layout.schedules),
      ...[...batch.values()].map(async (call): Promise<Item> => {
        const node = new RecordNode(
          client,
          `${layout.schedules}/${nodeName(call.request.name)}`,
          JobRecord,
        );
        return { ...call, node, reading: await node.find() };
      }),
    ]);
    const keys = announcedKeys(group);
    const isKnown = (key: string): boolean => keys.has(key) || this.local.announces(key);
    const sound = found.filter((item) => {
      const problem = problemWith(item.request, isKnown);
      return (
        !problem || refuse(item, new Error(`Schedule ${quoted(item.request.name)}: ${problem}`))
      );
    });

    if (!parent) await client.ensure(layout.schedules);
    let room = MAX_JOBS - (parent?.childCount ?? 0);
    if (sound.filter(({ reading }) => !reading).length > room) room += await this.makeRoom(batch);
    const admitted = sound.filter((item) => {
      const full = `is one too many: the limit is ${MAX_JOBS} stored schedules.`;
      return (
        item.reading ||
        room-- > 0 ||
        refuse(item, new Error(`Schedule ${quoted(item.request.name)} ${full}`))
      );
    });
    const results = await Promise.allSettled(admitted.map((item) => this.write(item, signal)));
    for (const [index, result] of results.entries()) {
      if (result.status === 'fulfilled') continue;
      if (hasCode(result.reason, 'disconnected')) throw result.reason;
      refuse(admitted[index]!, result.reason);
    }
    this.local.reload([...batch.keys()]);
    await Promise.all([...batch.keys()].map((name) => edits.announce(name, signal)));
  }

  private async write({ request, node, reading }: Item, signal: AbortSignal): Promise<void> {
    const { client } = this.access;
    const nowMs = this.time.nowMs(request.name);
    const first = reading ? undefined : recordFor(request, undefined, nowMs)!;
    if (
      first &&
      !first.dataNode &&
      (await client.create(node.path, encode(first)).catch(ignoring('exists')))
    ) {
      return;
    }

    for (;;) {
      const base = await node.read();
      if (base.kind === 'newer') throw newerFormat(request.name);
      const record = recordFor(request, base.record, nowMs);
      const dataNode = record?.dataNode;
      if (dataNode && dataNode !== base.record?.dataNode) {
        await client.create(`${node.path}/${dataNode}`, request.data!);
      }
      const stored = record ? await node.write(base, record, signal) : base;
      if (!stored) continue;
      if (base.stat.childCount > 0) await deleteUnusedData(client, node.path, stored);
      return;
    }
  }

  /** Deletes schedules that have nothing left to do, the failed last. Gives how many. */
  private async makeRoom(spared: ReadonlyMap<string, unknown>): Promise<number> {
    const { bulkClient, layout, clock } = this.access;
    if (clock.monoMs() < this.fullUntilMs) return 0;
    const finished = (await readRecords(bulkClient, layout.schedules, JobRecord))
      .filter(({ record }) => keptForMs(record) !== undefined && !spared.has(record.name))
      .toSorted(
        (a, b) => keptForMs(a.record)! - keptForMs(b.record)! || a.stat.mzxid - b.stat.mzxid,
      );
    const deleted = await Promise.all(
      finished.slice(0, EVICTED_AT_ONCE).map((job) => deleteJob(bulkClient, job)),
    );
    if (finished.length === 0) this.fullUntilMs = clock.monoMs() + FULL_FOR_MS;
    return deleted.filter(Boolean).length;
  }
}

function problemWith(
  { name, handler }: ScheduleRequest,
  isKnown: (key: string) => boolean,
): string | undefined {
  if (!handlerKeys(handler).some(isKnown)) {
    return `no replica has the handler ${quoted(handler)}. Declare it with @OnJob().`;
  }
  return declaredKeys(name).some(isKnown) ? 'a declared job has that name.' : undefined;
}

/** Undefined if the record is as asked already. */
function recordFor(
  request: ScheduleRequest,
  old: JobRecord | undefined,
  nowMs: number,
): JobRecord | undefined {
  const fields = { handler: request.handler, ...dataFieldsOf(request.data, old) };
  if (!old || old.removed) {
    // A run from before it was removed keeps its claim, and a tick that has started stays so.
    const isRecurring = typeof request.schedule.source.time === 'string';
    const started = (isRecurring && old?.started) || [];
    const first = firstRecord({ ...request, placement: 'master' }, nowMs);
    return { ...first, ...fields, claim: old?.claim, started };
  }
  const draft = new Draft(old);
  adoptSchedule(draft, request, nowMs, nowMs);
  // A single tick that has been moved is a new one.
  const { time } = request.schedule.source;
  if (typeof time === 'number' && time !== old.schedule.time) draft.set({ started: [] });
  if (Object.entries(fields).some(([field, value]) => old[field] !== value)) draft.set(fields);
  return draft.changed ? draft.record : undefined;
}
