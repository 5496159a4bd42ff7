/**
 * What the decorators declare about a method. A declaration is stored under the prototype and not
 * on the function, so a decorator that wraps the method cannot drop it.
 */
import { UseInterceptors } from '@nestjs/common';
import type { JobOptions } from '../jobs/job.types';
import type { GatedMethod } from './gate';
import { RouteInterceptor } from './route.interceptor';
import { type CronDeclaration, takeCronDeclaration } from './scheduler-internals';

export interface MethodDeclaration extends GatedMethod {
  readonly prototype: object;
  onStandby?: GatedMethod['onStandby'];
  resolvesField?: boolean;
  readonly options: JobOptions;
  /** The method's schedules. More than one is a mistake, which `JobExplorer` reports at boot. */
  readonly declaredWork: Set<CronDeclaration>;
  readonly firstParameter: 'run' | 'other' | 'unclear';
  /**
   * The function that puts the method behind the gate. Decorators that are applied later may put
   * metadata on this function, and then wrap it.
   */
  wrapper?: object;
}

/**
 * `RESOLVER_PROPERTY_METADATA` and `RESOLVER_REFERENCE_METADATA`, which `@nestjs/graphql` exports.
 */
const FIELD_MARKS = ['graphql:resolve_property', 'graphql:resolve_reference'];

const declarations = new WeakMap<object, Map<string | symbol, MethodDeclaration>>();
const unfinished: MethodDeclaration[] = [];

export function ownDeclaration(
  prototype: object,
  key: string | symbol,
): MethodDeclaration | undefined {
  return declarations.get(prototype)?.get(key);
}

export function declare(declaration: MethodDeclaration): void {
  const { prototype, key } = declaration;
  declarations.set(prototype, (declarations.get(prototype) ?? new Map()).set(key, declaration));
  unfinished.push(declaration);
}

export function takeCron({ declaredWork }: MethodDeclaration, method: object | undefined): void {
  const cron = method && takeCronDeclaration(method);
  if (cron) declaredWork.add(cron);
}

/**
 * Reads the metadata that decorators above ours have left, and adds the route interceptor. This is
 * called from constructors, which run before every hook, so Nest's scheduler never finds a `@Cron`
 * on a gated method.
 */
export function finishDeclarations(): void {
  for (const declaration of unfinished.splice(0)) {
    const { prototype, key, wrapper } = declaration;
    const value: unknown = Reflect.getOwnPropertyDescriptor(prototype, key)?.value;
    takeCron(declaration, wrapper);
    if (typeof value !== 'function') continue;
    takeCron(declaration, value);
    declaration.resolvesField = FIELD_MARKS.some((mark) => Reflect.getMetadata(mark, value));
    UseInterceptors(new RouteInterceptor(key))(prototype, key, { value });
  }
}

/** The gated methods of the objects that have this prototype. */
export function declarationsOf(start: object | null): MethodDeclaration[] {
  const found: MethodDeclaration[] = [];
  const below: object[] = [];
  for (let prototype = start; prototype; prototype = Reflect.getPrototypeOf(prototype)) {
    for (const [key, declaration] of declarations.get(prototype) ?? []) {
      // As with `@Cron`, an override without the decorator is a plain method.
      if (!below.some((sub) => Object.hasOwn(sub, key))) found.push(declaration);
    }
    below.push(prototype);
  }
  return found;
}
