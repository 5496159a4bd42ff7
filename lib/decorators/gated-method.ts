import { isAsyncFunction } from 'node:util/types';
import { Inject } from '@nestjs/common';
import type { JobOptions } from '../jobs/job.types';
import { currentActivities } from '../nest/activity';
import { Gate } from '../nest/gate';
import { type CronDeclaration, takeCronDeclaration } from './cron-metadata';

type Method = (this: unknown, ...args: unknown[]) => unknown;

export interface Declaration {
  readonly options: JobOptions;
  readonly cron?: CronDeclaration;
}

/** Nest fills this property, and quotes its name in the boot error when the module is missing. */
export const GATE = Symbol('ZkLeaderModule.forRoot(), which @OnlyOnMaster and @MasterCron need');

/** Kept on the prototype, where a wrapping decorator cannot drop it. */
const DECLARATIONS = Symbol('gated methods');

export function gateMethod(decorator: string, declaration: Declaration): MethodDecorator {
  return (prototype, key, descriptor: PropertyDescriptor) => {
    const original: unknown = descriptor?.value;
    const label = `${prototype.constructor.name}.${String(key)}`;
    if (typeof original !== 'function' || typeof prototype === 'function') {
      throw new Error(`@${decorator}() goes on an instance method, which ${String(key)} is not.`);
    }
    if (!Reflect.hasMetadata(DECLARATIONS, prototype)) Inject(Gate)(prototype, GATE);
    const declarations = new Map(ownDeclarations(prototype));
    const earlier = declarations.get(key);
    declarations.set(key, {
      options: { ...earlier?.options, ...declaration.options },
      cron: declaration.cron ?? earlier?.cron ?? takeCronDeclaration(original),
    });
    Reflect.defineMetadata(DECLARATIONS, declarations, prototype);
    if (earlier) return;

    const returnType: unknown = Reflect.getMetadata('design:returntype', prototype, key);
    const isAsync = isAsyncFunction(original) || returnType === Promise;
    descriptor.value = imitate(original as Method, gated(original as Method, key, label, isAsync));
  };
}

/** The gated methods of an instance, each with the prototype that declares it. */
export function declarationsOf(start: object | null): [string | symbol, Declaration, object][] {
  const found: [string | symbol, Declaration, object][] = [];
  const below: object[] = [];
  for (let prototype = start; prototype; prototype = Reflect.getPrototypeOf(prototype)) {
    for (const [key, declaration] of ownDeclarations(prototype) ?? []) {
      // As with `@Cron`, an override without the decorator is a plain method.
      if (!below.some((sub) => Object.hasOwn(sub, key))) found.push([key, declaration, prototype]);
    }
    below.push(prototype);
  }
  return found;
}

export function hasGatedMethods(prototype: object): boolean {
  return Reflect.hasMetadata(DECLARATIONS, prototype);
}

function ownDeclarations(prototype: object): Map<string | symbol, Declaration> | undefined {
  return Reflect.getOwnMetadata(DECLARATIONS, prototype) as ReturnType<typeof ownDeclarations>;
}

function gated(original: Method, key: string | symbol, label: string, isAsync: boolean): Method {
  return function (this: unknown, ...args: unknown[]): unknown {
    const gate = (this as { [GATE]?: Gate } | undefined)?.[GATE];
    if (!(gate instanceof Gate)) {
      const error = new Error(
        `${label} runs only on the master, but its object belongs to no app with ZkLeaderModule. Import ZkLeaderModule.forRoot(), and let Nest provide the class.`,
      );
      if (isAsync) return Promise.reject(error);
      throw error;
    }
    const [activity] = currentActivities();
    if (activity?.pass?.key === key && activity.pass.gate === gate) {
      activity.pass = undefined;
      return original.apply(this, args);
    }
    if (gate.isOpen) return gate.pass(() => original.apply(this, args), activity);
    return isAsync ? Promise.resolve(undefined) : undefined;
  };
}

function imitate(original: Method, wrapper: Method): Method {
  for (const property of ['name', 'length'] as const) {
    Object.defineProperty(wrapper, property, { value: original[property] });
  }
  for (const key of Reflect.getOwnMetadataKeys(original)) {
    Reflect.defineMetadata(key, Reflect.getOwnMetadata(key, original), wrapper);
  }
  return Object.assign(wrapper, original);
}
