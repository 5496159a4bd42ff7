/**
 * The stacks of failures, which all jobs and tasks of a group share. A stack is stored under its
 * hash, and without the error's own text, which is in the record of the job or task. So failures
 * that differ only in that text share a znode, and no job can be shown another job's error text.
 *
 * Each stack is kept in two forms: whole, and as its frames alone. The frames are the fallback for
 * when there are too many whole stacks.
 */
import * as v from 'valibot';
import type { Clock } from '../support/clock';
import { FRAME, stackText, storedError } from '../support/errors';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import type { ZkClient } from '../zookeeper/client';
import { MAX_STACKS } from '../zookeeper/limits';
import { shortHash } from '../zookeeper/node-name';
import { ignoring } from '../zookeeper/protocol';
import { decode, encode } from '../zookeeper/record';
import type { Layout } from './layout';

/** The error's text belongs at `errorAt`. */
const StackRecord = v.looseObject({ stack: v.string(), errorAt: v.optional(v.number()) });
type StackRecord = v.InferOutput<typeof StackRecord>;

const NAME_LENGTH = 16;
const BOTH_NAMES = new RegExp(`^[\\w-]{${2 * NAME_LENGTH}}$`);
const CREATED_AT_ONCE = 20;
/** For this long, a stack that was stored is assumed to still exist, and is not stored again. */
const REMEMBERED_MS = 60_000;
/**
 * After making room, a folder that fills up again takes no new stacks until this time has passed.
 */
const REST_MS = 10_000;

export interface StackStore {
  readonly client: ZkClient;
  readonly layout: Layout;
}

/** One folder of stacks. When the folder is full, its oldest stacks are deleted. */
class StackFolder {
  private readonly loop: SerialLoop;
  /** A promise for each stack's name, which resolves once the stack is stored or given up. */
  private readonly known = new Map<string, Promise<void>>();
  private readonly waiting: { name: string; data: string; done: () => void }[] = [];
  private forgetAtMs = 0;
  private restUntilMs = 0;

  constructor(
    private readonly client: ZkClient,
    private readonly folder: string,
    private readonly clock: Clock,
    onError: (error: unknown) => void,
  ) {
    this.loop = new SerialLoop(clock, () => this.step(), onError);
  }

  put(record: StackRecord): { name: string; stored: Promise<void> } {
    const data = encode(record);
    const name = shortHash(data, NAME_LENGTH);
    if (this.clock.monoMs() > this.forgetAtMs || this.known.size > MAX_STACKS) {
      this.known.clear();
      this.forgetAtMs = this.clock.monoMs() + REMEMBERED_MS;
    }
    let stored = this.known.get(name);
    if (!stored) {
      stored = new Promise((done) => this.waiting.push({ name, data, done }));
      this.known.set(name, stored);
      this.loop.wake();
    }
    return { name, stored };
  }

  /** The next failure with that stack stores it again. */
  forget(name: string): void {
    this.known.delete(name);
  }

  private async step(): Promise<NextStep> {
    const { client, folder } = this;
    const stacks = this.waiting.splice(0, CREATED_AT_ONCE);
    try {
      const count = (await client.stat(folder))?.childCount;
      if (count === undefined) await client.ensure(folder);
      const room =
        count !== undefined && count >= MAX_STACKS
          ? await this.makeRoom()
          : MAX_STACKS - (count ?? 0);
      // `no-node` is harmless: if the group's znodes were deleted meanwhile, so was the record that
      // names the stack.
      const create = ({ name, data }: { name: string; data: string }): Promise<unknown> =>
        client.create(`${folder}/${name}`, data).catch(ignoring('exists', 'no-node'));
      await Promise.all(stacks.slice(0, room).map(create));
      return this.waiting.length > 0 ? 0 : undefined;
    } catch (error) {
      for (const { name } of stacks) this.known.delete(name);
      throw error;
    } finally {
      for (const { done } of stacks) done();
    }
  }

  /** Gives how many places are free. */
  private async makeRoom(): Promise<number> {
    const { client, folder, clock } = this;
    if (clock.monoMs() < this.restUntilMs) return 0;
    this.restUntilMs = clock.monoMs() + REST_MS;
    const paths = ((await client.children(folder)) ?? []).map((name) => `${folder}/${name}`);
    const stats = await Promise.all(paths.map((path) => client.stat(path)));
    const room = Math.ceil(MAX_STACKS / 4);
    const oldest = paths
      .map((path, index) => ({ path, zxid: stats[index]?.czxid ?? 0 }))
      .toSorted((a, b) => b.zxid - a.zxid)
      .slice(MAX_STACKS - room);
    await Promise.all(oldest.map(({ path }) => client.remove(path)));
    return room;
  }
}

export class Stacks {
  private readonly whole: StackFolder;
  private readonly frames: StackFolder;

  constructor(
    private readonly store: StackStore,
    clock: Clock,
    private readonly onError: (error: unknown) => void,
  ) {
    const { client, layout } = store;
    this.whole = new StackFolder(client, layout.failures, clock, onError);
    this.frames = new StackFolder(client, layout.frames, clock, onError);
  }

  /**
   * Stores both forms of the stack, and gives their names joined together, for the failure's
   * `stack` field. It does not reject.
   */
  async keep(errorText: string, thrown: unknown): Promise<string> {
    const [error, stack] = [storedError(errorText), stackText(thrown)];
    const errorAt = stack.indexOf(error);
    const rest = stack.slice(0, errorAt) + stack.slice(errorAt + error.length);
    const frames = stack.split('\n').filter((line) => FRAME.test(line));
    const forms = [
      this.whole.put(errorAt < 0 ? { stack } : { stack: rest, errorAt }),
      this.frames.put({ stack: ['', ...frames].join('\n'), errorAt: 0 }),
    ];
    for (const { stored } of forms) await stored;
    return forms.map(({ name }) => name).join('');
  }

  /** Erases the stack of a run whose schedule was removed during the run. It does not reject. */
  async erase(names: string): Promise<void> {
    this.whole.forget(names.slice(0, NAME_LENGTH));
    await eraseStack(this.store, names).catch(this.onError);
  }
}

/**
 * Deletes the whole form of a stack, since its messages may quote a schedule's data. The frames
 * name only places in the code, so they stay for other jobs that have failed in the same way.
 */
export async function eraseStack({ client, layout }: StackStore, names: string): Promise<void> {
  if (!BOTH_NAMES.test(names)) return;
  const path = `${layout.failures}/${names.slice(0, NAME_LENGTH)}`;
  await client.remove(path);
}

/**
 * `names` is what `keep` gave for that error. Undefined if both forms of the stack are gone, as
 * when they were deleted to make room.
 */
export async function readStack(
  { client, layout }: StackStore,
  error: string,
  names: string,
): Promise<string | undefined> {
  if (!BOTH_NAMES.test(names)) return undefined;
  const znode =
    (await client.get(`${layout.failures}/${names.slice(0, NAME_LENGTH)}`)) ??
    (await client.get(`${layout.frames}/${names.slice(NAME_LENGTH)}`));
  const { stack, errorAt } = decode(StackRecord, znode?.data).record ?? {};
  return errorAt === undefined ? stack : stack!.slice(0, errorAt) + error + stack!.slice(errorAt);
}
