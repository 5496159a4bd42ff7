import { Injectable } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { defineJob, type TimerOptions } from '../jobs/define-job';
import type { Job } from '../jobs/job';
import type { JobRun } from '../jobs/job.types';
import { currentActivities } from '../nest/activity';
import { Gate } from '../nest/gate';
import { quoted } from '../support/text';
import { takeCronDeclaration } from './cron-metadata';
import { declarationsOf, GATE, hasGatedMethods } from './gated-method';

type Wrapper = ReturnType<DiscoveryService['getProviders']>[number];
type Instance = Record<string | symbol, unknown>;

interface Found {
  readonly job: Job & TimerOptions;
  readonly place: string;
  readonly instance: object;
  readonly key: string | symbol;
  /** The prototype that declares the method. */
  readonly source: object;
}

/** Finds the app's gated methods, connects them to its gate, and makes jobs of the scheduled ones. */
@Injectable()
export class JobExplorer {
  constructor(
    private readonly discovery: DiscoveryService,
    private readonly gate: Gate,
  ) {}

  explore(): (Job & TimerOptions)[] {
    const wrappers = [...this.discovery.getControllers(), ...this.discovery.getProviders()];
    // An alias, or a factory that passes a provider on, yields the same instance again.
    const instances = new Set<unknown>();
    const found: Found[] = [];
    for (const wrapper of wrappers) {
      const instance: unknown = wrapper.instance;
      if (wrapper.isAlias || typeof instance !== 'object' || !instance) continue;
      const prototype = Reflect.getPrototypeOf(instance);
      if (!prototype || !hasGatedMethods(prototype) || instances.has(instance)) continue;
      instances.add(instance);
      // Nest injects only into what it constructs, not into a value or a factory's result.
      (instance as Instance)[GATE] = this.gate;
      found.push(...this.jobsOf(wrapper, instance as Instance, prototype));
    }
    refuseDuplicates(found);
    return found.map(({ job }) => job);
  }

  private jobsOf(wrapper: Wrapper, instance: Instance, prototype: object): Found[] {
    return declarationsOf(prototype).flatMap(([key, declaration, source]) => {
      const label = `${instance.constructor.name}.${String(key)}`;
      const cron = takeCronDeclaration(Reflect.get(source, key) as object) ?? declaration.cron;
      if (!cron) {
        if (Object.keys(declaration.options).length === 0) return [];
        throw new Error(`${label}: the options of @OnlyOnMaster() are for a job; add @Cron().`);
      }
      if (!wrapper.isDependencyTreeStatic() || wrapper.isTransient) {
        throw new Error(
          `${label} is a job, but its provider is request-scoped or transient, itself or through a dependency. Move the job to a provider with the default scope.`,
        );
      }
      const handler = (run: JobRun): unknown => {
        const [activity] = currentActivities();
        if (activity) activity.pass = { gate: this.gate, key };
        return (instance[key] as (run: JobRun) => unknown)(run);
      };
      const { cronTime, ...cronOptions } = cron;
      const name = declaration.options.name ?? cronOptions.name ?? label;
      const job = defineJob(
        label,
        cronTime,
        { ...cronOptions, ...declaration.options, name },
        handler,
      );
      return [{ job, place: `${label} in ${wrapper.host?.name}`, instance, key, source }];
    });
  }
}

function refuseDuplicates(found: Found[]): void {
  const byName = new Map<string, Found>();
  const bySource = new Map<object, Found>();
  for (const one of found) {
    const twin = byName.get(one.job.name);
    if (twin) {
      throw new Error(
        `Two jobs are named ${quoted(one.job.name)}: ${twin.place} and ${one.place}. Provide the class once, or give each job its own name.`,
      );
    }
    byName.set(one.job.name, one);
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
