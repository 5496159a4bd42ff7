import { Gate } from '../nest/gate';
import { attachGate } from '../nest/gated-method';

/**
 * For a unit test with no Nest app: the object's gated methods run, as on the master.
 *
 * @example
 * const invoices = asMaster(new Invoices(mailer));
 */
export function asMaster<T extends object>(instance: T): T {
  return withRole(instance, true);
}

/**
 * For a unit test with no Nest app: the object's gated methods behave as on a standby.
 *
 * @example
 * expect(asStandby(new Outbox()).poll()).toBeUndefined();
 */
export function asStandby<T extends object>(instance: T): T {
  return withRole(instance, false);
}

function withRole<T extends object>(instance: T, isLeader: boolean): T {
  const gate = new Gate();
  gate.role = { isLeader, isDraining: false, token: undefined };
  attachGate(instance, gate);
  return instance;
}
