import { isAsyncFunction } from 'node:util/types';
import { Inject } from '@nestjs/common';
import type { JobOptions } from '../jobs/job.types';
import { declare, type MethodDeclaration, ownDeclaration, takeCron } from './declarations';
import { Gate, type GatedMethod } from './gate';
import { firstParameterOf } from './run-parameter';
import type { CronDeclaration } from './scheduler-internals';

type Method = (this: unknown, ...args: unknown[]) => unknown;

/** Nest fills this property, and quotes its name in the boot error when the module is missing. */
export const GATE = Symbol('ZkLeaderModule.forRoot(), which @OnlyOnMaster and @MasterCron need');

/** Makes the object's gated methods obey the gate. */
export function attachGate(instance: object, gate: Gate): void {
  Object.defineProperty(instance, GATE, { value: gate.self, configurable: true, writable: true });
}

/**
 * Makes a decorator that puts a method behind the gate. `schedule` is a decorator of Nest's
 * scheduler, which is applied inside the gate. `work` declares what no `@Cron` describes: an
 * interval job, a handler or a task.
 */
export function gateMethod(
  decorator: string,
  { onStandby, ...options }: JobOptions & Pick<GatedMethod, 'onStandby'>,
  schedule?: MethodDecorator,
  work?: CronDeclaration,
): MethodDecorator {
  return (prototype, key, descriptor: PropertyDescriptor) => {
    if (typeof descriptor?.value !== 'function' || typeof prototype === 'function') {
      throw new Error(`@${decorator}() goes on an instance method, which ${String(key)} is not.`);
    }
    const given = descriptor.value as Method;
    const declaration = ownDeclaration(prototype, key) ?? newDeclaration(prototype, key, given);
    Object.assign(declaration.options, options);
    declaration.onStandby = onStandby ?? declaration.onStandby;
    takeCron(declaration, given);
    if (work) declaration.declaredWork.add(work);

    if (schedule) {
      // Monitors such as Sentry wrap the function that `@Cron` is given. `schedule` gets a function
      // of its own, so that its metadata does not replace that of an `@Interval` on the method.
      const scheduled = { value: imitate(given, passOn(given)) };
      schedule(prototype, key, scheduled);
      takeCron(declaration, scheduled.value);
      descriptor.value = imitate(given, scheduled.value);
    }
    if (declaration.wrapper) return;
    const inner = descriptor.value as Method;
    descriptor.value = declaration.wrapper = imitate(inner, gated(inner, declaration));
  };
}

function newDeclaration(prototype: object, key: string | symbol, given: Method): MethodDeclaration {
  if (!(GATE in prototype)) injectGate(prototype);
  // Until all the method's decorators have run, the prototype has the method as it was written.
  const written = (Reflect.getOwnPropertyDescriptor(prototype, key)?.value ?? given) as Method;
  const types = Reflect.getMetadata('design:paramtypes', prototype, key) as unknown[] | undefined;
  const returnType: unknown = Reflect.getMetadata('design:returntype', prototype, key);
  const declaration: MethodDeclaration = {
    prototype,
    key,
    label: `${prototype.constructor.name}.${String(key)}`,
    isAsync: isAsyncFunction(written) || isAsyncFunction(given) || returnType === Promise,
    options: {},
    declaredWork: new Set(),
    firstParameter: firstParameterOf(written, types?.[0]),
  };
  declare(declaration);
  return declaration;
}

function injectGate(prototype: object): void {
  Inject(Gate)(prototype, GATE);
  Object.defineProperty(prototype, GATE, {
    configurable: true,
    get: () => undefined,
    set(this: object, gate: Gate): void {
      attachGate(this, gate);
      gate.onInjected?.(this);
    },
  });
}

function gated(inner: Method, method: MethodDeclaration): Method {
  return function (this: unknown, ...args: unknown[]): unknown {
    const gate = (this as { [GATE]?: Gate } | undefined)?.[GATE];
    if (!(gate instanceof Gate)) {
      const error = new Error(
        `${method.label} runs only on the master, but its object belongs to no app with ZkLeaderModule. Import ZkLeaderModule.forRoot(), let Nest provide the class, and wait for init(). In a unit test, use asMaster() from nestjs-zk-leader/testing.`,
      );
      if (method.isAsync) return Promise.reject(error);
      throw error;
    }
    const enter = method.declaredWork.size > 0 ? gate.takeEntry(method.key, args[0]) : undefined;
    if (enter) return enter(() => inner.apply(this, method.firstParameter === 'run' ? args : []));
    return gate.call(method, () => inner.apply(this, args));
  };
}

function passOn(inner: Method): Method {
  return function (this: unknown, ...args: unknown[]): unknown {
    return inner.apply(this, args);
  };
}

/** Gives `wrapper` the name, the length, the properties and the metadata of `original`. */
function imitate(original: Method, wrapper: Method): Method {
  for (const key of Reflect.ownKeys(original)) {
    const property = Reflect.getOwnPropertyDescriptor(original, key)!;
    if (property.enumerable || key === 'name' || key === 'length') {
      Reflect.defineProperty(wrapper, key, { ...property, configurable: true });
    }
  }
  for (const key of Reflect.getOwnMetadataKeys(original)) {
    Reflect.defineMetadata(key, Reflect.getOwnMetadata(key, original), wrapper);
  }
  return wrapper;
}
