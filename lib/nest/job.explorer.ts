import { Injectable } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { defineHandler, defineJob } from '../jobs/define-job';
import type { Handler, Job } from '../jobs/job';
import { Replica } from '../replica';
import { quoted } from '../support/text';
import { defineTask, type Task } from '../tasks/task';
import { declarationsOf, finishDeclarations, type MethodDeclaration } from './declarations';
import { Gate } from './gate';
import { attachGate, GATE } from './gated-method';
import { shownToMonitors } from './monitors';
import { checkCronMetadata, wrappingOf } from './scheduler-internals';

type Wrapper = ReturnType<DiscoveryService['getProviders']>[number];

type DeclaredWork =
  | { readonly kind: 'job'; readonly value: Job }
  | { readonly kind: 'handler'; readonly value: Handler }
  | { readonly kind: 'task'; readonly value: Task };

interface Found {
  readonly work: DeclaredWork;
  readonly place: string;
  readonly instance: object;
  readonly key: string | symbol;
  /** The prototype that declares the method. */
  readonly source: object;
}

const SHUTDOWN_HOOKS: unknown[] = [
  'onModuleDestroy',
  'beforeApplicationShutdown',
  'onApplicationShutdown',
];

/**
 * Finds the app's gated methods, connects them to the app's gate, and turns the scheduled methods
 * into jobs, handlers and tasks.
 */
@Injectable()
export class JobExplorer {
  /**
   * Whether the app has gated methods that are not jobs. The app's start-up might call those
   * methods.
   */
  hasGatedCalls = false;
  /** The prototypes of the objects that have been looked at. */
  private readonly known = new WeakSet<object>();

  constructor(
    private readonly discovery: DiscoveryService,
    private readonly gate: Gate,
    private readonly replica: Replica,
  ) {
    checkCronMetadata();
    finishDeclarations();
  }

  explore(): DeclaredWork[] {
    finishDeclarations();
    const wrappers = [...this.discovery.getControllers(), ...this.discovery.getProviders()];
    // An alias, or a factory that passes a provider on, yields the same instance again.
    const instances = new Set<unknown>();
    const found: Found[] = [];
    for (const wrapper of wrappers) {
      const instance: unknown = wrapper.instance;
      if (wrapper.isAlias || typeof instance !== 'object' || !instance) continue;
      const prototype = Reflect.getPrototypeOf(instance);
      if (!prototype || !(GATE in prototype) || instances.has(instance)) continue;
      instances.add(instance);
      this.known.add(prototype);
      // Nest injects only into what it constructs, not into a value or a factory's result.
      attachGate(instance, this.gate);
      found.push(...declarationsOf(prototype).flatMap((each) => this.jobOf(wrapper, each)));
    }
    refuseDuplicates(found);
    this.gate.onInjected = (instance) => this.reportLatecomer(instance);
    const wrap = found.length > 0 ? wrappingOf(this.discovery) : undefined;
    return found.map(({ work, instance }) => {
      if (!wrap || work.kind === 'task') return work;
      const kind = work.kind === 'job' && work.value.schedule.everyMs ? 'interval' : 'cron';
      const handler = shownToMonitors(wrap, instance, work.value, kind);
      return { ...work, value: { ...work.value, handler } } as DeclaredWork;
    });
  }

  private jobOf(wrapper: Wrapper, declaration: MethodDeclaration): Found[] {
    const instance = wrapper.instance as Record<string | symbol, (run: object) => unknown>;
    const { key, options, declaredWork, firstParameter, prototype: source } = declaration;
    const label = `${instance.constructor.name}.${String(key)}`;
    if (SHUTDOWN_HOOKS.includes(key)) {
      this.replica.log.warn(
        `${label} will run on no replica: a master hands over before its shutdown hooks. Remove @OnlyOnMaster(), or clean up in a whileLeader task.`,
      );
    }
    const [cron] = declaredWork;
    if (!cron) {
      this.hasGatedCalls = true;
      if (Object.keys(options).length === 0) return [];
      throw new Error(`${label}: the options of @OnlyOnMaster() are for a job; add @Cron().`);
    }
    if (declaredWork.size > 1) {
      throw new Error(
        `${label} has ${declaredWork.size} schedules, and a job has one. Give each schedule a method of its own.`,
      );
    }
    if (firstParameter === 'unclear') {
      throw new Error(
        `${label} is a job, and its first parameter has a default. If it is for the JobRun, name it "run". If not, schedule a method without parameters that calls this one.`,
      );
    }
    if (!wrapper.isDependencyTreeStatic() || wrapper.isTransient) {
      throw new Error(
        `${label} is a job, but its provider is request-scoped or transient, itself or through a dependency. Move the job to a provider with the default scope.`,
      );
    }
    const handler = (run: object): unknown => {
      this.gate.self.expectEntry(run, key);
      return instance[key]!(run);
    };
    const { kind = 'job', cronTime, ...cronOptions } = cron;
    const name = options.name ?? cronOptions.name ?? label;
    const all = { ...cronOptions, ...options, name };
    const define = (): DeclaredWork => {
      if (kind === 'task') return { kind, value: defineTask(label, all, handler) };
      if (kind === 'handler') {
        return { kind, value: defineHandler(label, { ...options, name: cron.name }, handler) };
      }
      return { kind, value: defineJob(label, cronTime, all, handler) };
    };
    return [{ work: define(), place: `${label} in ${wrapper.host?.name}`, instance, key, source }];
  }

  private reportLatecomer(instance: object): void {
    const prototype = Reflect.getPrototypeOf(instance)!;
    if (this.known.has(prototype)) return;
    this.known.add(prototype);
    finishDeclarations();
    for (const { label, declaredWork } of declarationsOf(prototype)) {
      if (declaredWork.size === 0) continue;
      this.replica.log.error(
        `${label} is not scheduled: its provider was created after the boot, as in a lazily loaded module. Provide it at boot, or use JobsService.add().`,
      );
    }
  }
}

function refuseDuplicates(found: Found[]): void {
  const byName = new Map<string, Found>();
  const bySource = new Map<object, Found>();
  for (const one of found) {
    const { kind, value } = one.work;
    // Jobs and tasks are both paused by name, so a job and a task may not have the same name.
    const name = `${kind === 'handler'} ${value.name}`;
    const twin = byName.get(name);
    if (twin) {
      const both = twin.work.kind === kind ? `Two ${kind}s` : 'A job and a task';
      throw new Error(
        `${both} are named ${quoted(value.name)}: ${twin.place} and ${one.place}. Provide the class once, or give each its own name.`,
      );
    }
    byName.set(name, one);
    if (Reflect.getPrototypeOf(one.instance) === one.source) bySource.set(one.source, one);
  }
  for (const { source, instance, place, key } of found) {
    const base = bySource.get(source);
    if (!base || Reflect.getPrototypeOf(instance) === source) continue;
    throw new Error(
      `${place} inherits the job ${source.constructor.name}.${String(key)}, whose class is provided too, so each tick would run it twice. Provide one of the two, or override the method.`,
    );
  }
}
