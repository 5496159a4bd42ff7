/**
 * The stored form of a job's record, and of a shard's record. No other file knows these fields,
 * except that `packed-history.ts` packs the entries. Every earlier release has written a subset of
 * the fields, and 0.3.0 can read what is written here.
 */
import * as v from 'valibot';
import {
  type Codec,
  decode,
  encode,
  NEWEST_FORMAT,
  sparseTestOf,
  UNCHECKED,
} from '../../zookeeper/record';
import type { JobOutcome } from '../job.types';
import { MAX_WAIT_MS } from '../limits';
import { fromStoredEntry, fromStoredPast, pastText, toStoredEntry } from '../state/packed-history';
import { type Attempt, BLANK_SHARD, type JobRecord, NONE, type Run } from '../state/record';
import type { Span } from '../state/spans';
import { step } from '../state/step';
import { tryParse } from '../time/schedule';

const Time = v.pipe(v.number(), v.minValue(-8e15), v.maxValue(8e15));
export const JSON_TEXT = v.pipe(v.string(), v.parseJson());
const Json = v.optional(v.custom<string>((text) => v.is(JSON_TEXT, text)));
const TwoTimes = v.tuple([Time, Time]);
const Spans = v.array(TwoTimes);
const Count = v.optional(v.number());
const Flag = v.optional(v.boolean());
const Text = v.optional(v.string());

const progressFields = {
  data: Json,
  checkpoint: Json,
  parts: v.optional(v.looseObject({ shards: v.number(), done: v.array(v.number()) })),
};

const attemptFields = {
  ...progressFields,
  tick: Time,
  attempt: v.number(),
  trigger: Text,
  /** `dueAt`, if that is not the tick. */
  at: v.optional(Time),
  /** `rerun`. */
  again: Text,
  /** How many of the earlier attempts have used up no retry. */
  spared: Count,
  notBefore: v.optional(Time),
  waitMs: Count,
  postponed: Flag,
  /** `input`. */
  pinned: v.optional(v.looseObject({ handler: Text, data: Json })),
};
const StoredAttempt = v.looseObject(attemptFields);
type StoredAttempt = v.InferOutput<typeof StoredAttempt>;

/** An attempt that a trigger has asked for. By default it is the first, and its tick is `at`. */
const Request = v.looseObject({
  ...attemptFields,
  id: v.string(),
  at: Time,
  tick: v.optional(Time),
  attempt: Count,
});
type Request = v.InferOutput<typeof Request>;

const StoredRun = v.looseObject({
  ...attemptFields,
  id: v.string(),
  session: v.string(),
  replica: v.string(),
  startedAt: Time,
  stuck: Flag,
  cancelled: Flag,
  orphaned: Flag,
  startWithinMs: Count,
  /** `split`. */
  deal: v.optional(v.looseObject({ serial: v.number(), shards: v.number() })),
});
type StoredRun = v.InferOutput<typeof StoredRun>;

const StoredEntry = v.looseObject({
  tick: Time,
  // Any text, so that an outcome from a later release does not make the record unreadable.
  outcome: v.custom<JobOutcome>((value) => typeof value === 'string'),
  lastTick: v.optional(Time),
  ticks: Count,
  attempt: Count,
  trigger: Text,
  replica: Text,
  startedAt: v.optional(Time),
  durationMs: Count,
  error: Text,
  origin: Text,
  stack: Text,
  inARow: Count,
  moved: Flag,
  died: Flag,
  behind: Flag,
  redone: v.optional(Spans),
});

const sharedFields = {
  claim: v.optional(StoredRun),
  /** One attempt from `owed`. In a job's record, it is an attempt that no trigger has asked for. */
  pending: v.optional(StoredAttempt),
  history: v.array(
    v.custom<v.InferOutput<typeof StoredEntry>>(
      sparseTestOf(StoredEntry),
      'an entry of its history is damaged',
    ),
  ),
  past: v.optional(v.looseObject({ texts: v.array(v.string()), rows: v.string() })),
  unfinished: v.optional(v.array(v.looseObject({ tick: Time, ...progressFields }))),
  forgotten: v.optional(Time),
};

export const ShardJson = v.looseObject({ ...sharedFields, serial: v.number() });
export type ShardJson = v.InferOutput<typeof ShardJson>;

export const JobJson = v.looseObject({
  ...sharedFields,
  name: v.string(),
  schedule: v.looseObject({
    time: v.union([v.string(), Time]),
    zone: v.string(),
    zoneIsPinned: v.boolean(),
    startAt: v.optional(Time),
    endAt: v.optional(Time),
  }),
  placement: v.string(),
  shards: Count,
  handler: Text,
  data: Json,
  dataNode: v.optional(v.pipe(v.string(), v.regex(/^[\w-]+$/))),
  removed: Flag,
  through: Time,
  /** `firstThrough`. */
  since: v.optional(Time),
  started: Spans,
  /** `pastOneOffs`. */
  spent: v.optional(v.array(Time)),
  interruptedOneOffs: v.optional(v.array(Time)),
  erasedRun: v.optional(TwoTimes),
  /** `lastRecurrence`. */
  recurredAt: v.optional(Time),
  paused: Flag,
  pausedAt: v.optional(Time),
  /** Earlier releases leave it to the owner to skip the ticks of a pause that has ended. */
  resumedAt: v.optional(Time),
  /** The rest of `owed`. Earlier releases also store some of these attempts in `triggers`. */
  requests: v.optional(v.array(Request)),
  triggers: v.optional(v.array(Request)),
});
export type JobJson = v.InferOutput<typeof JobJson>;

/**
 * Each attempt in `requests` needs an id. An attempt that has no trigger gets an id with this
 * prefix.
 */
const TICK_ID = 'tick:';

const isJobJson = sparseTestOf(JobJson);

export const JOB_CODEC: Codec<JobRecord> = {
  read: (json) => (isJobJson(json) ? jobFromJson(json) : undefined),
  write: (record) => textOf(jobToJson(record)),
};

export const SHARD_CODEC: Codec<JobRecord> = {
  read: (json) => (v.is(ShardJson, json) ? shardFromJson(json) : undefined),
  write: (record) => textOf(shardToJson(record)),
};

/** Reads without validating. Use it only for a text that has passed `JOB_CODEC` before. */
export const CHECKED_JOB_CODEC: Codec<JobRecord> = {
  read: (json) => jobFromJson(json as JobJson),
  write: JOB_CODEC.write,
};

/**
 * The few fields by which a caller chooses records, read without validation. Validating a whole
 * record takes several times as long.
 */
export interface Skimmed {
  readonly name: string;
  readonly handler: string | undefined;
  readonly isRemoved: boolean;
  /**
   * Validates and reads the whole record, and gives undefined if it is not valid. Do not write the
   * result back, since the rows of its `past` are not checked.
   */
  read(): JobRecord | undefined;
}

/** Undefined for a text that is no record. */
export function skim(text: string | undefined): Skimmed | undefined {
  const json = decode<JobJson>(UNCHECKED, text).record;
  if (typeof json?.name !== 'string') return undefined;
  const { name, handler, removed: isRemoved = false } = json;
  const read = (): JobRecord | undefined =>
    isJobJson(json) ? jobFromJson(json, (past) => past) : undefined;
  return { name, handler, isRemoved, read };
}

export function jobFromJson(stored: JobJson, readPast = fromStoredPast): JobRecord {
  const { schedule: times, placement, shards, handler, data, dataNode } = stored;
  const { pending, resumedAt } = stored;
  const requests = [...(stored.triggers ?? NONE), ...(stored.requests ?? NONE)].map(readRequest);
  const isPaused = stored.paused || resumedAt !== undefined;
  const record: JobRecord = Object.assign(readShared(stored, JobJson.entries), {
    name: stored.name,
    past: readPast(stored.past),
    definition: { times, schedule: tryParse(times), placement, shards, handler, data, dataNode },
    isRemoved: stored.removed ?? false,
    pausedAt: isPaused ? (stored.pausedAt ?? 0) : undefined,
    through: stored.through,
    firstThrough: stored.since,
    started: stored.started,
    pastOneOffs: stored.spent ?? NONE,
    interruptedOneOffs: stored.interruptedOneOffs ?? NONE,
    erasedRun: stored.erasedRun,
    lastRecurrence: stored.recurredAt,
    owed: pending ? [readAttempt(pending), ...requests] : requests.length > 0 ? requests : NONE,
  });
  if (stored.paused || resumedAt === undefined) return record;
  return { ...step(record, { type: 'resume' }, resumedAt), unreported: NONE };
}

export function jobToJson(record: JobRecord): JobJson {
  const { definition, run, owed } = record;
  const { times, placement, shards, handler, data, dataNode } = definition;
  // `pending` stays empty while a tick with no trigger runs, since 0.3.0 puts the tick's retry
  // there when the run ends.
  const isPendingFree = !run || run.attempt.trigger !== undefined;
  const pending = isPendingFree ? owed.find(({ trigger }) => trigger === undefined) : undefined;
  const requests = owed.filter((attempt) => attempt !== pending).map(writeRequest);
  const isExtended = handler !== undefined && (definition.schedule?.isExtended ?? true);
  return {
    v: isExtended ? NEWEST_FORMAT : 1,
    name: record.name,
    schedule: times as JobJson['schedule'],
    placement,
    shards,
    handler,
    data,
    dataNode,
    removed: record.isRemoved || undefined,
    through: record.through,
    since: record.firstThrough,
    started: record.started as Span[],
    spent: unlessEmpty(record.pastOneOffs),
    interruptedOneOffs: unlessEmpty(record.interruptedOneOffs),
    erasedRun: record.erasedRun,
    recurredAt: record.lastRecurrence,
    paused: record.pausedAt === undefined ? undefined : true,
    pausedAt: record.pausedAt,
    requests: unlessEmpty(requests),
    ...writeShared(record, pending),
  };
}

export function shardFromJson(stored: ShardJson): JobRecord {
  const owed = stored.pending ? [readAttempt(stored.pending)] : NONE;
  const past = fromStoredPast(stored.past);
  return { ...readShared(stored, ShardJson.entries), past, owed, splitSerial: stored.serial };
}

export function shardToJson(record: JobRecord): ShardJson {
  return { serial: record.splitSerial, ...writeShared(record, record.owed[0]) };
}

/** Encodes the record, with `past` written by `pastText`. It clears `past` in the given object. */
function textOf(json: JobJson | ShardJson): string {
  const { past } = json;
  json.past = undefined;
  return past ? `${encode(json).slice(0, -1)},"past":${pastText(past)}}` : encode(json);
}

function readShared(stored: JobJson | ShardJson, knownFields: object): JobRecord {
  let unknownFields: object | undefined;
  for (const field in stored) {
    if (field !== 'v' && !Object.hasOwn(knownFields, field)) {
      unknownFields = { ...unknownFields, [field]: stored[field] };
    }
  }
  return {
    ...BLANK_SHARD,
    run: stored.claim && readRun(stored.claim),
    unfinished: stored.unfinished ?? NONE,
    forgotten: stored.forgotten,
    history: stored.history.map(fromStoredEntry),
    unknownFields,
  };
}

function writeShared(
  record: JobRecord,
  pending: Attempt | undefined,
): Pick<ShardJson, keyof typeof sharedFields> {
  return {
    claim: record.run && writeRun(record.run),
    pending: pending && writeAttempt(pending),
    unfinished: unlessEmpty(record.unfinished) as ShardJson['unfinished'],
    forgotten: record.forgotten,
    history: record.history.map(toStoredEntry) as ShardJson['history'],
    past: record.past as ShardJson['past'],
    ...record.unknownFields,
  };
}

function readAttempt(stored: StoredAttempt): Attempt {
  const { tick, attempt, trigger, data, checkpoint, parts, notBefore } = stored;
  const { at = tick, spared = 0, waitMs = MAX_WAIT_MS, postponed = false } = stored;
  return {
    tick,
    number: attempt,
    failures: attempt - 1 - spared,
    dueAt: at,
    trigger: trigger?.startsWith(TICK_ID) ? undefined : trigger,
    rerun: stored.again as Attempt['rerun'],
    wait: notBefore === undefined ? undefined : { notBefore, ms: waitMs, isPostponed: postponed },
    input: stored.pinned,
    data,
    checkpoint,
    parts,
  };
}

function writeAttempt(attempt: Attempt): StoredAttempt {
  const { tick, number, dueAt, trigger, data, checkpoint, parts, wait } = attempt;
  return {
    tick,
    attempt: number,
    trigger,
    at: dueAt === tick ? undefined : dueAt,
    again: attempt.rerun,
    spared: number - 1 - attempt.failures || undefined,
    notBefore: wait?.notBefore,
    waitMs: wait?.ms,
    postponed: wait?.isPostponed || undefined,
    pinned: attempt.input,
    data,
    checkpoint,
    parts,
  };
}

function readRequest(request: Request): Attempt {
  const { id, at, tick = at, attempt = 1 } = request;
  return readAttempt({ ...request, tick, attempt, trigger: id });
}

function writeRequest(attempt: Attempt): Request {
  const { tick, number, dueAt, trigger = `${TICK_ID}${tick}` } = attempt;
  const first = number === 1 && {
    attempt: undefined,
    tick: tick === dueAt && !attempt.rerun ? undefined : tick,
  };
  return { ...writeAttempt(attempt), ...first, trigger: undefined, id: trigger, at: dueAt };
}

function readRun(stored: StoredRun): Run {
  return {
    id: stored.id,
    session: stored.session,
    replica: stored.replica,
    startedAt: stored.startedAt,
    split: stored.deal,
    attempt: readAttempt(stored),
    isStuck: stored.stuck,
    isCancelled: stored.cancelled,
    isOrphaned: stored.orphaned,
    startWithinMs: stored.startWithinMs,
  };
}

function writeRun(run: Run): StoredRun {
  const claim = {
    id: run.id,
    session: run.session,
    replica: run.replica,
    startedAt: run.startedAt,
    deal: run.split,
    stuck: run.isStuck,
    cancelled: run.isCancelled,
    orphaned: run.isOrphaned,
    startWithinMs: run.startWithinMs,
  };
  return Object.assign(claim, writeAttempt(run.attempt));
}

function unlessEmpty<T>(list: readonly T[]): T[] | undefined {
  return list.length > 0 ? (list as T[]) : undefined;
}
