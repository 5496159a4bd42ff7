import { ANY_VERSION, type Check, type Request, type Stat, type Write, ZkError } from '../protocol';

/** The size of the length field that comes before a list, and before each text. */
const LENGTH_BYTES = 4;

interface MemoryNode {
  data: string;
  stat: Stat;
  /** The session, for an ephemeral node. */
  readonly owner?: string;
  /** The only credentials with access, once closed. */
  closedFor?: string;
  readonly children: Set<string>;
}

/**
 * A write that has been applied. Its watches fire only once the whole transaction has succeeded.
 */
interface Change {
  readonly result?: unknown;
  readonly undo: () => void;
  readonly notify: () => void;
}

export interface Caller {
  readonly session: string;
  readonly auth?: string;
  readonly onWatch: (path: string, isDeleted: boolean) => void;
}

/** ZooKeeper's data model, in memory. The contract suite checks it against a real server. */
export class MemoryTree {
  private readonly nodes = new Map<string, MemoryNode>();
  private readonly dataWatches = new Map<string, Set<Caller>>();
  private readonly childWatches = new Map<string, Set<Caller>>();

  constructor() {
    this.nodes.set('/', newNode('', 0, 0));
  }

  /** `zxid` and `timeMs` stamp a write; the same writes in the same order build the same tree. */
  apply(request: Request, caller: Caller, zxid: number, timeMs: number): unknown {
    const { path } = request;
    switch (request.op) {
      case 'get': {
        const { data, stat } = this.open(path, caller);
        if (request.watch) watch(this.dataWatches, path, caller);
        return { data, stat };
      }
      case 'stat':
        if (request.watch) watch(this.dataWatches, path, caller);
        return this.find(path).stat;
      case 'children': {
        const { children } = this.open(path, caller);
        if (request.watch) watch(this.childWatches, path, caller);
        return [...children];
      }
      case 'get-many':
        return request.paths.map((each) => {
          if (!this.nodes.has(each)) return 'no-node';
          const node = this.find(each);
          return admits(node, caller) ? { data: node.data, stat: node.stat } : 'no-auth';
        });
      case 'create': {
        const [created] = this.transact([request], caller, zxid, timeMs) as [string];
        return 'withStat' in request ? { path: created, stat: this.find(created).stat } : created;
      }
      case 'set':
      case 'delete':
        return this.transact([request], caller, zxid, timeMs)[0];
      case 'multi':
        return this.transact(request.writes, caller, zxid, timeMs);
      case 'is-open':
        return this.open(path, caller).closedFor === undefined;
      case 'close-acl': {
        const node = this.open(path, caller);
        node.closedFor = credentialsOf(caller, path);
        node.stat = { ...node.stat, aclVersion: node.stat.aclVersion + 1 };
        return undefined;
      }
      case 'sync':
        return undefined;
    }
  }

  /** The length of the list of paths in the transaction that would end the session. */
  closeBytes(session: string): number {
    let bytes = LENGTH_BYTES;
    for (const [path, { owner }] of this.nodes) {
      if (owner === session) bytes += LENGTH_BYTES + Buffer.byteLength(path);
    }
    return bytes;
  }

  endSession(session: string): void {
    for (const [path, node] of this.nodes) if (node.owner === session) this.remove(path).notify();
  }

  dropWatches(caller: Caller): void {
    for (const watches of [this.dataWatches, this.childWatches]) {
      for (const [path, callers] of watches) {
        if (callers.delete(caller) && callers.size === 0) watches.delete(path);
      }
    }
  }

  private transact(
    writes: readonly (Write | Check)[],
    caller: Caller,
    zxid: number,
    timeMs: number,
  ): unknown[] {
    const changes: Change[] = [];
    try {
      for (const write of writes) changes.push(this.write(write, caller, zxid, timeMs));
    } catch (error) {
      for (const { undo } of changes.toReversed()) undo();
      throw Object.assign(error as ZkError, { index: changes.length });
    }
    for (const { notify } of changes) notify();
    return changes.map(({ result }) => result);
  }

  private write(write: Write | Check, caller: Caller, zxid: number, timeMs: number): Change {
    const { path } = write;
    switch (write.op) {
      case 'create': {
        const parent = this.open(parentOf(path), caller);
        const { stat } = parent;
        const sequence = String(stat.createdCount).padStart(10, '0');
        const created = write.mode.endsWith('sequential') ? path + sequence : path;
        if (this.nodes.has(created)) throw new ZkError('exists', path);
        if (parent.owner !== undefined) throw new ZkError('refused', path);
        const owner = write.mode.startsWith('ephemeral') ? caller.session : undefined;
        const closedFor = write.isClosed ? credentialsOf(caller, path) : undefined;
        this.attach(created, { ...newNode(write.data ?? '', zxid, timeMs), owner, closedFor });
        parent.stat = { ...parent.stat, createdCount: stat.createdCount + 1 };
        return {
          result: created,
          undo: () => {
            this.remove(created);
            parent.stat = stat;
          },
          notify: () => {
            fire(created, [this.dataWatches]);
            fire(parentOf(created), [this.childWatches]);
          },
        };
      }
      case 'set': {
        const node = checked(this.open(path, caller), write);
        const { data, stat } = node;
        const dataBytes = Buffer.byteLength(write.data);
        node.data = write.data;
        node.stat = { ...stat, mzxid: zxid, mtimeMs: timeMs, version: stat.version + 1, dataBytes };
        return {
          result: node.stat,
          undo: () => Object.assign(node, { data, stat }),
          notify: () => fire(path, [this.dataWatches]),
        };
      }
      case 'delete':
        this.open(parentOf(path), caller);
        if (checked(this.find(path), write).children.size) throw new ZkError('not-empty', path);
        return this.remove(path);
      case 'check':
        checked(this.open(path, caller), write);
        return { undo: () => {}, notify: () => {} };
    }
  }

  private find(path: string): MemoryNode {
    const node = this.nodes.get(path);
    if (!node) throw new ZkError('no-node', path);
    return node;
  }

  private open(path: string, caller: Caller): MemoryNode {
    const node = this.find(path);
    if (!admits(node, caller)) throw new ZkError('no-auth', path);
    return node;
  }

  private attach(path: string, node: MemoryNode): void {
    this.nodes.set(path, node);
    const parent = this.find(parentOf(path));
    parent.children.add(nameOf(path));
    recount(parent);
  }

  private remove(path: string): Change {
    const node = this.find(path);
    this.nodes.delete(path);
    const parent = this.find(parentOf(path));
    parent.children.delete(nameOf(path));
    recount(parent);
    return {
      undo: () => this.attach(path, node),
      notify: () => {
        fire(path, [this.dataWatches, this.childWatches], true);
        fire(parentOf(path), [this.childWatches]);
      },
    };
  }
}

function newNode(data: string, zxid: number, mtimeMs: number): MemoryNode {
  const stat: Stat = {
    czxid: zxid,
    mzxid: zxid,
    mtimeMs,
    version: 0,
    aclVersion: 0,
    dataBytes: Buffer.byteLength(data),
    childCount: 0,
    createdCount: 0,
  };
  return { data, stat, children: new Set() };
}

function admits({ closedFor }: MemoryNode, { auth }: Caller): boolean {
  return closedFor === undefined || closedFor === auth;
}

function recount(node: MemoryNode): void {
  node.stat = { ...node.stat, childCount: node.children.size };
}

function credentialsOf({ auth }: Caller, path: string): string {
  if (auth === undefined) throw new ZkError('refused', path);
  return auth;
}

function checked(node: MemoryNode, request: { path: string; version: number }): MemoryNode {
  if (request.version === ANY_VERSION || request.version === node.stat.version) return node;
  throw new ZkError('bad-version', request.path);
}

function watch(watches: Map<string, Set<Caller>>, path: string, caller: Caller): void {
  watches.set(path, (watches.get(path) ?? new Set()).add(caller));
}

function fire(path: string, kinds: Map<string, Set<Caller>>[], isDeleted = false): void {
  for (const watches of kinds) {
    const callers = watches.get(path);
    watches.delete(path);
    for (const caller of callers ?? []) caller.onWatch(path, isDeleted);
  }
}

function parentOf(path: string): string {
  return path.slice(0, path.lastIndexOf('/')) || '/';
}

function nameOf(path: string): string {
  return path.slice(path.lastIndexOf('/') + 1);
}
