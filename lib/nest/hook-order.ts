/**
 * Nest has no hook for "before every other module", for "the whole app is up", or for "before any
 * provider is torn down". So two modules of ours are moved to the ends of Nest's order of hooks,
 * through private fields. In case that fails, the order is checked during the boot, and jobs start
 * only once every module has been seen to bootstrap, wherever our modules came in the order.
 */
import type { OnApplicationBootstrap, Type } from '@nestjs/common';
import type { DiscoveryService, ModulesContainer } from '@nestjs/core';
import type { Log } from '../support/log';
import { listed } from '../support/text';

type Module = NonNullable<ReturnType<ModulesContainer['get']>>;

export class HookOrder {
  /**
   * The modules are listed before any hook runs, since a module that is loaded lazily gets no
   * hooks.
   */
  private readonly modules: Set<Module | undefined>;
  private readonly awaited = new Set<Module>();
  private readonly seen: Module[] = [];
  private readonly ends: { first?: Type; last?: Type } = {};

  constructor(
    container: ModulesContainer,
    private readonly discovery: DiscoveryService,
    private readonly log: Log,
  ) {
    this.modules = new Set(container.values());
  }

  /** The modules that have yet to bootstrap. */
  get awaitedNames(): string[] {
    return [...this.awaited].map(({ name }) => name);
  }

  /** Call from a constructor: Nest sorts the modules once, before the first hook. */
  place(type: Type, end: 'first' | 'last'): void {
    this.ends[end] = type;
    const module = [...this.modules].find((each) => each?.metatype === type)!;
    const rank = end === 'first' ? Infinity : -1;
    // Nest sorts the modules by these fields, highest first. It assigns `hooksPriority` just before
    // it sorts, so the setter ignores the value.
    for (const field of ['distance', 'hooksPriority']) {
      Object.defineProperty(module, field, { get: () => rank, set: () => {} });
    }
  }

  /** Call from `onModuleInit`. A module's own hook comes after those of its providers. */
  whenBootstrapped(callback: () => void): void {
    for (const wrapper of this.discovery.getProviders()) {
      const { host, metatype } = wrapper;
      if (!this.modules.has(host) || metatype !== host?.metatype) continue;
      if (!wrapper.isDependencyTreeStatic() || this.awaited.has(host)) continue;
      this.awaited.add(host);
      const instance = wrapper.instance as Partial<OnApplicationBootstrap>;
      const ownHook = instance.onApplicationBootstrap?.bind(instance);
      instance.onApplicationBootstrap = async (): Promise<void> => {
        await ownHook?.();
        if (!this.awaited.delete(host)) return;
        this.seen.push(host);
        if (this.awaited.size > 0) return;
        this.check();
        callback();
      };
    }
  }

  /**
   * Checks the order in which the modules bootstrapped. The `onModuleInit` hooks ran in the same
   * order, and the shutdown hooks will run in reverse.
   */
  private check(): void {
    const names = this.seen.map(({ name }) => name);
    const indexOf = (type?: Type): number => this.seen.findIndex((each) => each.metatype === type);
    const early = names.slice(0, indexOf(this.ends.first));
    const late = names.slice(indexOf(this.ends.last) + 1);
    const advice =
      'This version of Nest orders hooks in a way that nestjs-zk-leader does not know: upgrade nestjs-zk-leader, or go back to the Nest that you had.';
    if (early.length > 0) {
      this.log.error(`The onModuleInit of ${listed(early)} came before the election. ${advice}`);
    }
    if (late.length > 0) {
      this.log.error(`At shutdown, ${listed(late)} will be torn down while jobs run. ${advice}`);
    }
  }
}
