/**
 * How members hear of edits. The transaction that makes an edit also adds a numbered child to
 * `commands`, and writes the same text to `commands` itself, which members watch. Neither write has
 * a version to check, so callers never get in each other's way.
 *
 * Invariant: a follower is told of every edit, by its name or as one of "any". A command only names
 * a term or points at records, so it is safe to repeat.
 */
import * as v from 'valibot';
import type { Clock } from '../support/clock';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import type { Announcer } from '../zookeeper/batcher';
import type { ZkClient } from '../zookeeper/client';
import { MAX_COMMANDS } from '../zookeeper/limits';
import { ANY_VERSION, type Stat, type Write, type Znode } from '../zookeeper/protocol';
import { decode, encode } from '../zookeeper/record';
import { Watched, watchNode } from '../zookeeper/watched';
import type { Layout } from './layout';

const CommandRecord = v.looseObject({
  /** 0.2.0 adds no child. It keeps its last writes here, each with the version that it made. */
  edits: v.optional(v.array(v.looseObject({ version: v.number(), jobs: v.array(v.string()) }))),
  /** The token of the term that is asked to end. */
  handover: v.optional(v.number()),
});

/** In place of the version, which is not known ahead. It makes 0.2.0 take the edit for a new one. */
const NEWEST = 2 ** 31;
/** The server's numbers end at twice this, so the znode is made anew before. */
const LAST_NUMBER = 2 ** 30;

export interface Command {
  /** Undefined for any of them. */
  readonly names: readonly string[] | undefined;
  readonly handover?: number;
}

function commandWrites(layout: Layout, jobs: string[], handover?: number): Write[] {
  const data = encode({ edits: [{ version: NEWEST, jobs }], handover });
  return [
    { op: 'create', path: `${layout.commands}/n`, mode: 'persistent-sequential', data },
    { op: 'set', path: layout.commands, data, version: ANY_VERSION },
  ];
}

/** For a call that finds its edit made already. A caller with 0.2.0 may have died before its command. */
export async function announce(client: ZkClient, name: string): Promise<void> {
  await client.commit({ writes: [], edited: name });
}

/** Asks the master of that term to step down. */
export async function announceHandover(
  client: ZkClient,
  layout: Layout,
  term: number,
): Promise<void> {
  const announcer = announcerFor(client, layout);
  await announcer.prepare();
  await announcer.written(await client.commit({ writes: commandWrites(layout, [], term) }));
}

export function announcerFor(client: ZkClient, layout: Layout): Announcer {
  let trimming: Promise<void> | undefined;
  return {
    writesFor: (names) => commandWrites(layout, names),
    prepare: () => client.ensure(layout.commands),
    written: ([, stat]) => {
      if ((stat as Stat).childCount <= MAX_COMMANDS * 1.125) return undefined;
      // If another caller is at it too, one of the two fails. The next write looks again.
      return (trimming ??= trim(client, layout, stat as Stat)
        .catch(() => {})
        .finally(() => (trimming = undefined)));
    },
  };
}

async function trim(client: ZkClient, { commands }: Layout, stat: Stat): Promise<void> {
  const paths = ((await client.children(commands)) ?? []).map((name) => `${commands}/${name}`);
  const old = paths.toSorted().slice(0, -MAX_COMMANDS).slice(0, MAX_COMMANDS);
  const doomed = stat.createdCount < LAST_NUMBER ? old : [...paths, commands];
  const writes = doomed.map((path): Write => ({ op: 'delete', path, version: ANY_VERSION }));
  if (writes.length > 0) await client.commit({ writes });
}

/** Follows the commands on one connection, on which the records that they name are then as new. */
export class CommandFollower {
  readonly loop: SerialLoop;
  private readonly head: Watched<Znode | undefined>;
  /** Undefined while it does not follow. */
  private last: Stat | 'missing' | undefined;

  /** Wake the loop when `isWanted` may have turned true. */
  constructor(
    private readonly client: ZkClient,
    private readonly layout: Layout,
    clock: Clock,
    private readonly isWanted: () => boolean,
    private readonly obey: (command: Command) => void,
  ) {
    // Whatever keeps this member from reading is reported by those who read its records.
    this.loop = new SerialLoop(
      clock,
      () => this.step(),
      () => {},
    );
    const load = (): Promise<Znode | undefined> => watchNode(client, layout.commands);
    this.head = new Watched(client, layout.commands, load, this.loop.wake);
  }

  /** Resolves once every edit that was made before the call has been obeyed. */
  async catchUp(): Promise<void> {
    await this.client.sync(this.layout.commands);
    await this.loop.stepped();
  }

  private async step(): Promise<NextStep> {
    const { last } = this;
    if (!this.isWanted()) return (this.last = undefined);
    const head = await this.head.read();
    if (!head) {
      if (last !== 'missing') this.obey({ names: undefined });
    } else if (typeof last !== 'object' || last.mzxid !== head.stat.mzxid) {
      const first = { ...head.stat, version: 0, createdCount: 0 };
      this.obey(await this.commandSince(last === 'missing' ? first : last, head));
    }
    this.last = head?.stat ?? 'missing';
    return undefined;
  }

  private async commandSince(last: Stat | undefined, head: Znode): Promise<Command> {
    const { stat } = head;
    const { edits = [], handover } = decode(CommandRecord, head.data).record ?? {};
    if (last?.czxid !== stat.czxid) return { names: undefined, handover };
    const count = stat.createdCount - last.createdCount;
    const unnumbered = stat.version - last.version - count;
    const older = edits.filter(({ version }) => last.version < version && version < NEWEST);
    if (count > MAX_COMMANDS) return { names: undefined, handover };

    const read = (_: unknown, index: number): Promise<Znode | undefined> =>
      this.client.get(
        `${this.layout.commands}/n${String(last.createdCount + index).padStart(10, '0')}`,
      );
    const znodes =
      count === 1 && unnumbered === 0
        ? [head]
        : await Promise.all(Array.from({ length: count }, read));
    const records = znodes.map((znode) => decode(CommandRecord, znode?.data).record);
    const isWhole = older.length === unnumbered && records.every(Boolean);
    const all = [...older, ...records.flatMap((record) => record?.edits ?? [])];
    return {
      names: isWhole ? all.flatMap(({ jobs }) => jobs) : undefined,
      handover: handover ?? records.findLast((record) => record?.handover)?.handover,
    };
  }
}
