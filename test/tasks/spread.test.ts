/** Whole replicas that share several tasks, on the virtual clock. */
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../support/paths';

const built = (name) => require(join(ROOT, 'build/test/simulation', name));
const { Ensemble } = built('ensemble.js');
const { loadLibrary, Member } = built('member.js');
const { Timeline } = built('timeline.js');
const library = loadLibrary(join(ROOT, 'dist'));
const { setTaskPaused } = require(join(ROOT, 'dist/work/pause.js'));

function newGroup() {
  const timeline = new Timeline(1);
  const checker = { logged: (error) => expect.unreachable(String(error)) };
  const ensemble = new Ensemble(timeline);
  const world = {
    timeline,
    ensemble,
    library,
    checker,
    scenario: { strategy: 'queue' },
    trace() {},
  };
  const members = [];
  const starts = [];
  const pass = (ms) => timeline.runUntil(timeline.now + ms, () => {});

  /** Each letter is a task of one partition. */
  async function add(names: string) {
    const member = new Member(world, `r${members.length}`, { leaseMs: 2000, drift: 0, skewMs: 0 });
    const { replica } = member.create();
    members.push(member);
    for (const name of names) {
      const handler = ({ signal }) => {
        starts.push({ member, name, signal });
        return new Promise((resolve) => signal.addEventListener('abort', resolve));
      };
      replica.tasks.add({ name, partitions: 1, handler });
    }
    replica.leadership.join();
    replica.open();
    replica.start();
    await pass(2000);
    return member;
  }

  /** How many each runs once the group has settled, after which nothing may move. */
  async function settled() {
    await pass(12_000);
    const count = starts.length;
    await pass(22_000);
    expect(starts).toHaveLength(count);
    const running = starts.filter(({ member, signal }) => member.app.isAlive && !signal.aborted);
    return members.map((each) => running.filter(({ member }) => member === each).length);
  }
  return { add, settled, starts, pass };
}

test('the tasks of a replica that dies go to those with the fewest, and no other moves', async () => {
  const { add, settled, starts } = newGroup();
  const [first] = [await add('abcdef'), await add('abcdef'), await add('abcdef')];
  expect([await settled(), starts.length]).toEqual([[2, 2, 2], 10]);
  first.killApp();
  expect([await settled(), starts.length]).toEqual([[0, 3, 3], 12]);
});

test('a replica counts the tasks that it lacks, and passes work along a chain', async () => {
  const { add, settled } = newGroup();
  await add('abcd');
  await add('cdef');
  await add('ef');
  expect(await settled()).toEqual([2, 2, 2]);
});

test('a paused task counts for nobody', async () => {
  const { add, settled, starts } = newGroup();
  const { replica } = await add('abcd');
  await add('abcd');
  await settled();
  const kept = starts.filter(({ member, signal }) => member.replica === replica && !signal.aborted);
  for (const { name } of kept) void setTaskPaused(replica.access, name, true);
  expect(await settled()).toEqual([1, 1]);
  for (const { name } of kept) {
    void setTaskPaused(replica.access, name, false);
    await settled();
  }
  expect([await settled(), starts.length]).toEqual([[2, 2], 4 + 2 + 1 + 2]);
});
