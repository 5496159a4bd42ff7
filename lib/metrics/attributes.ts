import type { Attributes } from '@opentelemetry/api';
import { printable } from '../support/text';

export function ofGroup(group: string): Attributes {
  return { 'zk_leader.group': printable(group) };
}

/** Not plain `job`, which Prometheus keeps for the target of a scrape. */
export function ofJob(group: string, job: string): Attributes {
  return { ...ofGroup(group), 'zk_leader.job': printable(job) };
}

export function ofHandler(group: string, handler: string): Attributes {
  return { ...ofGroup(group), 'zk_leader.handler': printable(handler) };
}
