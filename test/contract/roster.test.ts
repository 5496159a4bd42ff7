import { setImmediate } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import { Roster } from '#lib/support/roster';

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

function addMember(roster) {
  const member = {};
  return { remove: roster.add(member), reference: new WeakRef(member) };
}

async function isKept({ reference }) {
  // A weak reference keeps its target until the event loop has turned.
  await setImmediate();
  collectGarbage();
  return reference.deref() !== undefined;
}

test('lets go of a member that was removed or drained, although its remover is still held', async () => {
  const roster = new Roster();
  const [removed, drained] = [addMember(roster), addMember(roster)];

  removed.remove();
  expect([await isKept(removed), await isKept(drained)]).toEqual([false, true]);

  expect([...roster.drain()].length).toBe(1);
  expect(await isKept(drained)).toBe(false);
  drained.remove();
  expect(roster.size).toBe(0);
});
