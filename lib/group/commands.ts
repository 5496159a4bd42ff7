/**
 * How members hear of edits. The transaction that makes an edit also adds a numbered child to
 * `commands`, and writes the same text to `commands` itself, which members watch. Neither write has
 * a version to check, so callers never get in each other's way.
 *
 * Where a quota leaves no room for a child, the transaction only overwrites `commands` with spaces,
 * so that an edit which frees room can still be made. Followers then read everything again.
 *
 * Invariant: a follower is told of every edit, either by the name of the edited work or by a
 * command which says that anything may have changed. A command only names a term or points at
 * records, so it is safe to repeat.
 */
import * as v from 'valibot';
import type { Clock } from '../support/clock';
import { range } from '../support/lists';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import type { Announcer } from '../zookeeper/batcher';
import type { ZkClient } from '../zookeeper/client';
import { MAX_COMMANDS } from '../zookeeper/limits';
import { ANY_VERSION, ignoring, type Stat, type Write, type Znode } from '../zookeeper/protocol';
import { decode, encode } from '../zookeeper/record';
import { Watched, watchNode } from '../zookeeper/watched';
import type { Layout } from './layout';

const CommandRecord = v.looseObject({
  /** The names of the work that was edited. */
  edits: v.optional(v.array(v.looseObject({ jobs: v.array(v.string()) }))),
  /** The token of the term that is asked to end. */
  handover: v.optional(v.number()),
});

/**
 * The `version` that each edit carries, for members on release 0.3.0. That release ignores an edit
 * with no version, and takes this value to mean that the edit has a numbered child.
 */
const VERSION_FOR_0_3 = 2 ** 31;
/**
 * The server's sequence numbers end at twice this number. So when `commands` has had this many
 * children, it is deleted and created anew.
 */
const LAST_NUMBER = 2 ** 30;

export interface Command {
  /** The names of the work that was edited. Undefined if any work may have been edited. */
  readonly names: readonly string[] | undefined;
  readonly handover?: number;
}

function commandWrites(layout: Layout, jobs: string[], handover?: number): Write[] {
  const data = encode({ edits: [{ version: VERSION_FOR_0_3, jobs }], handover });
  return [
    { op: 'create', path: `${layout.commands}/n`, mode: 'persistent-sequential', data },
    { op: 'set', path: layout.commands, data, version: ANY_VERSION },
  ];
}

/** Asks the master of that term to step down. */
export async function announceHandover(
  client: ZkClient,
  layout: Layout,
  term: number,
): Promise<void> {
  const announcer = announcerFor(client, layout);
  const writes = commandWrites(layout, [], term);
  await announcer.prepare();
  const results = await client.commit({ writes }).catch(ignoring('quota'));
  await (results ? announcer.written(results) : client.commit({ writes: writes.slice(1) }));
}

export function announcerFor(client: ZkClient, layout: Layout): Announcer {
  let trimming: Promise<void> | undefined;
  return {
    writesFor: (names) => commandWrites(layout, names),
    writeWithoutRoom: async () => {
      const length = (await client.stat(layout.commands))?.dataBytes ?? 0;
      return { op: 'set', path: layout.commands, data: ' '.repeat(length), version: ANY_VERSION };
    },
    prepare: () => client.ensure(layout.commands),
    written: ([, stat]) => {
      if ((stat as Stat).childCount <= MAX_COMMANDS * 1.125) return undefined;
      // If another process is trimming too, one of the two trims fails. That is harmless, since the
      // next write checks the count again.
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

/**
 * Follows the commands on one connection. A record that is then read on the same connection is at
 * least as new as the command that named it.
 */
export class CommandFollower {
  readonly loop: SerialLoop;
  private readonly head: Watched<Znode | undefined>;
  /** The stat of `commands` as last seen. Undefined while the commands are not being followed. */
  private last: Stat | 'missing' | undefined;

  /** Wake the loop when `isWanted` may have turned true. */
  constructor(
    private readonly client: ZkClient,
    private readonly layout: Layout,
    clock: Clock,
    private readonly isWanted: () => boolean,
    private readonly obey: (command: Command) => void,
  ) {
    // Errors are dropped here. Whatever keeps this member from reading the commands also fails its
    // reads of records, and is reported there.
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
    const { handover } = decode(CommandRecord, head.data).record ?? {};
    if (last?.czxid !== stat.czxid) return { names: undefined, handover };
    const count = stat.createdCount - last.createdCount;
    const isNumbered = count === stat.version - last.version;
    if (!isNumbered || count > MAX_COMMANDS) return { names: undefined, handover };

    const read = (index: number): Promise<Znode | undefined> =>
      this.client.get(
        `${this.layout.commands}/n${String(last.createdCount + index).padStart(10, '0')}`,
      );
    const znodes = count === 1 ? [head] : await Promise.all(range(count).map(read));
    const records = znodes.map((znode) => decode(CommandRecord, znode?.data).record);
    const all = records.flatMap((record) => record?.edits ?? []);
    return {
      names: records.every(Boolean) ? all.flatMap(({ jobs }) => jobs) : undefined,
      handover: handover ?? records.findLast((record) => record?.handover)?.handover,
    };
  }
}
