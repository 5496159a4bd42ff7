import { ANY_VERSION, type Request, type Stat, ZkError } from '../protocol';

/** Before a list, and before each text. */
const LENGTH_BYTES = 4;

interface MemoryNode {
  data: string;
  stat: Stat;
  /** The session, for an ephemeral node. */
  readonly owner?: string;
  /** The only credentials with access, once closed. */
  closedFor?: string;
  readonly children: Set<string>;
  created: number;
}

export interface Caller {
  readonly session: string;
  readonly auth?: string;
  readonly onWatch: (path: string) => void;
}

/** ZooKeeper's data model, in memory. The contract suite holds it to the real one. */
export class MemoryTree {
  private readonly nodes = new Map<string, MemoryNode>();
  private readonly dataWatches = new Map<string, Set<Caller>>();
  private readonly childWatches = new Map<string, Set<Caller>>();

  constructor() {
    this.insert('/', 0, 0);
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
      case 'create': {
        const parent = this.open(parentOf(path), caller);
        const sequence = String(parent.created).padStart(10, '0');
        const created = request.mode === 'ephemeral-sequential' ? path + sequence : path;
        if (this.nodes.has(created)) throw new ZkError('exists', path);
        if (parent.owner !== undefined) throw new ZkError('refused', path);
        const owner = request.mode === 'persistent' ? undefined : caller.session;
        const closedFor = request.isClosed ? credentialsOf(caller, path) : undefined;
        Object.assign(this.insert(created, zxid, timeMs, owner), {
          closedFor,
          data: request.data ?? '',
        });
        parent.created++;
        parent.children.add(nameOf(created));
        recount(parent);
        fire(created, this.dataWatches);
        fire(parentOf(created), this.childWatches);
        return created;
      }
      case 'set': {
        const node = checked(this.open(path, caller), request);
        node.data = request.data;
        node.stat = { ...node.stat, mzxid: zxid, mtimeMs: timeMs, version: node.stat.version + 1 };
        fire(path, this.dataWatches);
        return node.stat;
      }
      case 'delete':
        this.open(parentOf(path), caller);
        if (checked(this.find(path), request).children.size) throw new ZkError('not-empty', path);
        return this.remove(path);
      case 'is-open':
        return this.open(path, caller).closedFor === undefined;
      case 'close': {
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
    for (const [path, node] of this.nodes) if (node.owner === session) this.remove(path);
  }

  dropWatches(caller: Caller): void {
    for (const watches of [this.dataWatches, this.childWatches]) {
      for (const [path, callers] of watches) {
        if (callers.delete(caller) && callers.size === 0) watches.delete(path);
      }
    }
  }

  private find(path: string): MemoryNode {
    const node = this.nodes.get(path);
    if (!node) throw new ZkError('no-node', path);
    return node;
  }

  private open(path: string, { auth }: Caller): MemoryNode {
    const node = this.find(path);
    if (node.closedFor !== undefined && node.closedFor !== auth) throw new ZkError('no-auth', path);
    return node;
  }

  private insert(path: string, zxid: number, mtimeMs: number, owner?: string): MemoryNode {
    const stat: Stat = {
      czxid: zxid,
      mzxid: zxid,
      mtimeMs,
      version: 0,
      aclVersion: 0,
      childCount: 0,
    };
    const node: MemoryNode = { data: '', stat, owner, children: new Set(), created: 0 };
    this.nodes.set(path, node);
    return node;
  }

  private remove(path: string): void {
    this.nodes.delete(path);
    const parent = this.find(parentOf(path));
    parent.children.delete(nameOf(path));
    recount(parent);
    fire(path, this.dataWatches, this.childWatches);
    fire(parentOf(path), this.childWatches);
  }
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

function fire(path: string, ...kinds: Map<string, Set<Caller>>[]): void {
  for (const watches of kinds) {
    const callers = watches.get(path);
    watches.delete(path);
    for (const caller of callers ?? []) caller.onWatch(path);
  }
}

function parentOf(path: string): string {
  return path.slice(0, path.lastIndexOf('/')) || '/';
}

function nameOf(path: string): string {
  return path.slice(path.lastIndexOf('/') + 1);
}
