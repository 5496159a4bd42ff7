import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Placement } from '#lib/group/placement';
import {
  fromStoredPast,
  HISTORY_LENGTH,
  historyOf,
  packHistory,
  pastText,
} from '#lib/jobs/state/packed-history';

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

/** Mostly like the one before, as the runs of a job are. */
const usualEntry = fc.record({
  tick: time,
  startedAt: fc.option(time, { nil: undefined, freq: 12 }),
  outcome: fc.oneof(
    { arbitrary: fc.constant('succeeded'), weight: 25 },
    fc.constantFrom('failed', 'missed'),
  ),
  replica: fc.oneof({ arbitrary: fc.constant('a'), weight: 15 }, fc.constantFrom('b', 'failed')),
  error: fc.oneof({ arbitrary: fc.constant(undefined), weight: 15 }, fc.constantFrom('a', '"],["')),
});

test('a history that grows by one entry at a time keeps the right ones, and no text beyond theirs', () => {
  fc.assert(
    fc.property(fc.array(usualEntry, { minLength: 60, maxLength: 100 }), (added: any[]) => {
      let [packed, expected] = [packHistory([]), [] as any[]];
      for (const newest of added) {
        const { history, past } = packHistory([newest, ...packed.history], packed.past);
        packed = { history, past: past && fromStoredPast(JSON.parse(pastText(past))) };
        expected = [newest, ...expected].filter(
          ({ outcome }, index, all) =>
            index < HISTORY_LENGTH || all.findIndex((each) => each.outcome === outcome) === index,
        );
        expect(historyOf(packed)).toEqual(expected);
        expect(past?.texts.toSorted()).toEqual(packHistory(expected).past?.texts.toSorted());
      }
    }),
    { seed: 1, numRuns: 60 },
  );
});

test.for(['', '{}', '[5]', '[[1,0]]"', '[[1,0],[]]'])('stored rows of %j are left out', (rows) => {
  expect(fromStoredPast({ texts: ['failed'], rows })).toBeUndefined();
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
