import { randomUUID } from 'node:crypto';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, inject, onTestFinished } from 'vitest';
import { ROOT } from '../../support/paths';
import { AppProcess } from './app-process';
import { type Major, pin } from './majors';
import { shell } from './shell';

const APP = join(ROOT, 'test/consumers/app');

const ESSENTIALS = [
  '@nestjs/common',
  '@nestjs/core',
  '@nestjs/schedule',
  '@nestjs/testing',
  '@types/node',
  'reflect-metadata',
  'rxjs',
  'typescript',
];

export const NPM_INSTALL = 'npm install --no-audit --no-fund';

export interface Recipe {
  /** Where the library comes from. Default: the tarball. */
  readonly from?: string;
  /** Further packages. */
  readonly packages?: string[];
  /** Further fields of package.json. */
  readonly manifest?: object;
  /** The files of `../app` to compile, with what they import. */
  readonly entries: string[];
}

/** A user's project: `../app` as its `src`, in a folder outside the checkout. */
export class Consumer {
  readonly folder = mkdtempSync(join(inject('scratch'), 'app-'));

  constructor(major: Major, { from, packages = [], manifest, entries }: Recipe) {
    const dependencies = {
      'nestjs-zk-leader': from ?? `file:${inject('tarball')}`,
      ...pin(major, [...ESSENTIALS, ...packages]),
    };
    this.write('package.json', { private: true, type: major.type, dependencies, ...manifest });
    this.write('tsconfig.json', {
      compilerOptions: {
        module: 'nodenext',
        target: 'es2023',
        types: ['node'],
        strict: true,
        isolatedModules: true,
        skipLibCheck: true,
        experimentalDecorators: true,
        emitDecoratorMetadata: true,
        rootDir: 'src',
        outDir: 'dist',
      },
      files: entries.map((entry) => `src/${entry}.ts`),
    });
    for (const name of readdirSync(APP)) {
      const source = readFileSync(join(APP, name), 'utf8');
      // A CommonJS app leaves the extension out, and its Jest and webpack count on that.
      const bare = source.replaceAll(/(from '\.\/[\w.-]+)\.js'/g, "$1'");
      this.write(`src/${name}`, major.type === 'module' ? source : bare);
    }
  }

  read(path: string): string {
    return readFileSync(join(this.folder, path), 'utf8');
  }

  write(path: string, content: string | object): void {
    const file = join(this.folder, path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, typeof content === 'string' ? content : JSON.stringify(content));
  }

  run(command: string, env?): Promise<string> {
    return shell(this.folder, command, env);
  }

  /** The names in what the expression loads, in a process that has loaded nothing else. */
  async exportsOf(expression: string, type: Major['type']): Promise<string[]> {
    const script = `console.log(JSON.stringify(Object.keys(${expression})))`;
    return JSON.parse(await this.run(`node --no-warnings --input-type=${type} -e "${script}"`));
  }

  /** Into `out`, which leaves `dist` to the Nest CLI. */
  compile(flags = ''): Promise<string> {
    return this.run(`node_modules/.bin/tsc --outDir out ${flags}`);
  }

  /** Until the test ends. Without `ZK_LEADER_NAME` it is in a group of its own. */
  start(command: string, env = {}): AppProcess {
    const app = new AppProcess(this.folder, command.split(' '), { ...newGroup(), ...env });
    onTestFinished(() => app.dispose());
    return app;
  }

  /** Of two replicas one leads and runs a job, and the other does once the first is killed. Gives its output. */
  async expectFailover(command: string, env = {}): Promise<string> {
    const group = { ...newGroup(), ...env };
    const first = this.start(command, group);
    const before = await first.event('start', ({ job }) => job === 'invoices');
    const second = this.start(command, group);
    await second.event('ready');
    first.child.kill('SIGKILL');
    const after = await second.event('start', ({ job }) => job === 'invoices');
    expect(after.token).toBeGreaterThan(before.token);
    expect(after.tick).toBeGreaterThan(before.tick);
    return second.output;
  }
}

export function newGroup() {
  return { ZK_CONNECT: inject('connect'), ZK_LEADER_NAME: `consumer-${randomUUID()}` };
}
