import fc from 'fast-check';
import { expect, test } from 'vitest';
import { takersOf } from '#lib/tasks/balance';
import { quotasOf } from '#lib/tasks/quotas';

const MEMBERS = ['a', 'b', 'c', 'd'];
const groups = fc
  .array(
    fc.record({
      members: fc.oneof(fc.constant(MEMBERS), fc.shuffledSubarray(MEMBERS, { minLength: 1 })),
      holders: fc.array(fc.constantFrom(...MEMBERS, 'a', undefined), {
        minLength: 1,
        maxLength: 7,
      }),
    }),
    { minLength: 1, maxLength: 6 },
  )
  .map((tasks) => tasks.map((task, index) => ({ ...task, name: `task${index}` })));

const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);
const loadOf = ({ holders }, member) => holders.filter((each) => each === member).length;

/** Every way to share the task evenly, each as a count by member. */
function sharesOf(task): Map<string, number>[] {
  const { members, holders } = task;
  const base = Math.floor(holders.length / members.length);
  return Array.from(
    { length: 2 ** members.length },
    (_, bits) =>
      new Map<string, number>(
        members.map((member, index) => [member, base + ((bits >> index) & 1)]),
      ),
  ).filter((shares) => sum([...shares.values()]) === holders.length);
}

/** Unevenness first, and then the partitions that have to be taken. */
function costOf(tasks, shares) {
  const totals = MEMBERS.map((member) => sum(shares.map((each) => each.get(member) ?? 0)));
  const moves = tasks.flatMap((task, index) =>
    [...shares[index]].map(([member, share]) => Math.max(share - loadOf(task, member), 0)),
  );
  return 1000 * sum(totals.map((total) => total ** 2)) + sum(moves);
}

test('each task is even, the totals are as even as can be, and no other way moves fewer', () => {
  const property = fc.property(groups, (tasks) => {
    const quotas = quotasOf(tasks);
    const chosen = tasks.map((task) => quotas.get(task.name));
    let ways = [[]];
    for (const [index, task] of tasks.entries()) {
      const shares = sharesOf(task);
      expect(shares).toContainEqual(chosen[index]);
      ways = ways.flatMap((way) => shares.map((each) => [...way, each]));
    }
    expect(costOf(tasks, chosen)).toBe(Math.min(...ways.map((way) => costOf(tasks, way))));
    expect(quotasOf(tasks.toReversed())).toEqual(quotas);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test('the quotas stand still while members act on them, in any order, until all are met', () => {
  const property = fc.property(groups, fc.infiniteStream(fc.nat()), (given, choices) => {
    const tasks = structuredClone(given);
    const quotas = quotasOf(tasks);
    for (;;) {
      const steps = tasks.flatMap((task) => {
        const own = quotas.get(task.name);
        const takers = takersOf(task.holders, own);
        return task.holders.flatMap((holder, index) => {
          const isDue = !holder || loadOf(task, holder) > (own.get(holder) ?? 0);
          return isDue ? [() => (task.holders[index] = takers.get(index))] : [];
        });
      });
      if (steps.length === 0) break;
      steps[choices.next().value % steps.length]();
      expect(quotasOf(tasks)).toEqual(quotas);
    }
    for (const task of tasks) {
      for (const [member, quota] of quotas.get(task.name)) expect(loadOf(task, member)).toBe(quota);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});
