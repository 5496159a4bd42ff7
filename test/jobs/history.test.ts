import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Placement } from '#lib/group/placement';
import { historyOf, packHistory } from '#lib/jobs/state/packed-history';

const time = fc.integer({ min: 0, max: 2 ** 42 });
const entry = fc.record(
  {
    tick: time,
    outcome: fc.constantFrom('succeeded', 'failed', 'from a later release'),
    attempt: fc.nat(5),
    replica: fc.string(),
    startedAt: time,
    durationMs: fc.nat(),
    error: fc.string({ unit: 'binary', maxLength: 5 }),
    trigger: fc.string(),
    lastTick: time,
    unknown: fc.array(fc.nat(), { maxLength: 2 }),
  },
  { requiredKeys: ['tick', 'outcome'] },
);

test('a packed history gives every entry back, unknown fields too', () => {
  fc.assert(
    fc.property(fc.array(entry, { maxLength: 20 }), (entries: any) => {
      expect(historyOf(JSON.parse(JSON.stringify(packHistory(entries))))).toEqual(entries);
    }),
    { seed: 1, numRuns: 300 },
  );
});

test.for(['', '{}', '[[1,7]]', '[5]'])('packed rows of %j leave the rest readable', (rows) => {
  const history = [{ tick: 1, outcome: 'missed' as const }];
  expect(historyOf({ history, past: { texts: [], rows } })).toEqual(history);
});

test("a member's keys are followed through any edits, and each change is reported", () => {
  const all = ['AAAAAAAA', 'AAAAAAAB', 'BAAAAAAA', 'CCCCCCCC', 'AAAABAAA'];
  fc.assert(
    fc.property(fc.array(fc.shuffledSubarray(all)), (versions) => {
      const placement = new Placement();
      let before: string[] = [];
      for (const keys of versions) {
        const changed = placement.update(new Map([['a', keys.join('')]]), 'a');
        expect(all.filter((key) => placement.masterHas(key))).toEqual(
          all.filter((key) => keys.includes(key)),
        );
        const differing = all.filter((key) => keys.includes(key) !== before.includes(key));
        expect(changed === 'all' ? all : changed).toEqual(expect.arrayContaining(differing));
        before = keys;
      }
    }),
    { seed: 1, numRuns: 200 },
  );
});
