import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { ZkClient } from '#lib/zookeeper/client';
import { ZkError } from '#lib/zookeeper/protocol';
import { ROOT } from './paths';

/** An operator's own client. The binding stays in a process of its own, as in production. */
export class Inspector extends ZkClient {
  private readonly child;

  constructor(connect: string, auth?: string) {
    const child = fork(join(ROOT, 'build/test/fixtures/inspector.js'), { execArgv: [] });
    const pending = new Map();
    let nextId = 0;
    child.send({ connect, auth });
    child.on('message', ({ id, result, code }: any) => pending.get(id)(result, code));
    super(
      (request) =>
        new Promise((resolve, reject) => {
          pending.set(++nextId, (result, code) =>
            code ? reject(new ZkError(code, request.path)) : resolve(result),
          );
          child.send({ id: nextId, request });
        }),
    );
    this.child = child;
  }

  async json(path) {
    const data = (await this.get(path))?.data;
    return data ? JSON.parse(data) : undefined;
  }

  async put(path, data) {
    await this.ensure(path);
    return this.set(path, typeof data === 'string' ? data : JSON.stringify(data), -1);
  }

  /** The path and everything under it, parents first. */
  async tree(path) {
    const children = await this.children(path);
    if (!children) return [];
    const below = await Promise.all(children.map((child) => this.tree(`${path}/${child}`)));
    return [path, ...below.flat()];
  }

  /** As `deleteall` in zkCli, but it tries again when members recreate nodes meanwhile. */
  async deleteAll(path) {
    const before = await this.stat(path);
    while (before && (await this.stat(path))?.czxid === before.czxid) {
      const paths = (await this.tree(path)).toReversed();
      await Promise.allSettled(paths.map((each) => this.delete(each, -1)));
    }
  }

  /** Ends a member's session from outside. */
  async expire(ticket) {
    await this.sync(`expire:${JSON.stringify(ticket)}`);
  }

  async close() {
    if (this.child.kill()) await once(this.child, 'exit');
  }
}
