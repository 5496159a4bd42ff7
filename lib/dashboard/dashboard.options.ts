import type { CanActivate, ModuleMetadata, Type } from '@nestjs/common';
import * as v from 'valibot';
import { flag, parseOptions, typed } from '../support/validation';

export type DashboardGuard = Type<CanActivate> | CanActivate;

export interface ZkLeaderDashboardOptions {
  /** Where the page is, such as `'admin/jobs'`. The app's global prefix goes before it. */
  path: string;
  /** Decides on every request: for the page, its data and its actions. */
  guard?: DashboardGuard | readonly DashboardGuard[];
  /** The modules that provide what the guard injects. */
  imports?: ModuleMetadata['imports'];
  /** Mounts the page without a guard, for when something in front of it controls access. */
  unguarded?: boolean | string;
  /** Switches on the page's buttons. Default: false. */
  actions?: boolean | string;
}

/** @internal */
export interface DashboardSettings {
  readonly path: string;
  readonly guards: DashboardGuard[];
  readonly imports: ModuleMetadata['imports'];
  readonly actions: boolean;
}

/** @internal */
export const DASHBOARD_SETTINGS = Symbol('ZkLeaderDashboardModule settings');

const SUBJECT = 'ZkLeaderDashboardModule';
const NOT_A_PATH = "not a plain path, such as 'admin/jobs'.";
const PLAIN_PATH = /^((?!\.\.?(\/|$))[\w.~-]+(\/|$))*$/;

function isGuard(value: unknown): boolean {
  const guard: unknown = typeof value === 'function' ? value.prototype : value;
  return typeof (guard as Partial<CanActivate> | undefined)?.canActivate === 'function';
}

const FIELDS = {
  path: typed(v.pipe(v.string(NOT_A_PATH), v.regex(PLAIN_PATH, NOT_A_PATH)), (path) =>
    path.split('/').filter(Boolean).join('/'),
  ),
  guard: v.pipe(
    v.unknown(),
    v.transform((value) => [value ?? []].flat()),
    v.array(v.custom<DashboardGuard>(isGuard, 'not a guard: it has no canActivate().')),
  ),
  imports: v.optional(v.custom<ModuleMetadata['imports']>(Array.isArray, 'not a list of modules.')),
  unguarded: flag,
  actions: flag,
} satisfies Record<keyof ZkLeaderDashboardOptions, unknown>;

/** @internal */
export function resolveDashboardSettings(options: ZkLeaderDashboardOptions): DashboardSettings {
  const { path, guard, imports, unguarded, actions } = parseOptions(SUBJECT, FIELDS, options);
  if (guard.length === 0 && !unguarded) {
    throw new Error(
      `${SUBJECT}: "guard" is missing. The page shows host names, job names and errors. Pass a guard of your own or LoopbackGuard; if something else controls access, set unguarded: true.`,
    );
  }
  return { path, guards: guard, imports, actions: actions ?? false };
}
