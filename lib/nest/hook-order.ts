/**
 * The only use of anything private to Nest. Tested on both majors.
 *
 * Nest calls start-up hooks by falling `distance` of the modules, and shutdown hooks in reverse.
 * Global modules have the largest finite distance, so by itself one could neither come before
 * another, nor learn that the whole app is up, nor drain before the app's providers are torn down.
 */
import type { Type } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';

/** Call from a constructor: Nest sorts the modules once, before the first hook. */
export function placeHooks(modules: ModulesContainer, type: Type, place: 'first' | 'last'): void {
  for (const module of modules.values()) {
    if (module.metatype === type) module.distance = place === 'first' ? Infinity : -1;
  }
}
