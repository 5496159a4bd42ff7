/** Checks on what replicas reported. Each gives its findings, so that none means all is well. */

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

/** For each term, a span in which `isLeader` was certainly read as true at both ends. */
export function termsOf(events) {
  const readings = events.filter(({ type }) => type === 'led');
  return [...groupBy(readings, ({ replica, token }) => `${replica} ${token}`).values()]
    .map((term) => ({ ...term[0], from: term[0].at, to: term.at(-1).from }))
    .toSorted((a, b) => a.from - b.from);
}

export function twoMasters(events) {
  const terms = termsOf(events);
  return terms.flatMap((later, index) =>
    terms
      .slice(0, index)
      .filter((earlier) => earlier.replica !== later.replica && earlier.to > later.from)
      .map(
        (earlier) =>
          `${earlier.replica} still led ${earlier.to - later.from} ms after ${later.replica} began`,
      ),
  );
}

/**
 * Each start, with when it stopped: the return of its handler, or the death of its process. One that
 * ignores its signal counts only until its abort. That is Infinity for a run that is still going.
 */
export function runsOf(events) {
  const ofRuns = events.filter(
    ({ type, token, isIgnored }) =>
      token && (/^(start|end)$/.test(type) || (type === 'abort' && isIgnored)),
  );
  const deaths = events.filter(({ type }) => type === 'halted');
  return [
    ...groupBy(
      ofRuns,
      ({ replica, job, shard, token }) => `${replica} ${job} ${shard} ${token}`,
    ).values(),
  ]
    .map(([start, stop]) => {
      const end = stop ?? deaths.find(({ replica }) => replica === start.replica);
      return { ...start, stoppedAt: end?.at ?? Infinity };
    })
    .toSorted((a, b) => a.at - b.at);
}

function byLock(events) {
  return [...groupBy(runsOf(events), ({ job, shard }) => `${job} ${shard}`).values()];
}

function pairs(items) {
  return items.slice(1).map((item, index) => [items[index], item]);
}

export function fallenTokens(events) {
  return [termsOf(events), ...byLock(events)]
    .flatMap(pairs)
    .filter(([before, after]) => after.token <= before.token)
    .map(
      ([before, after]) =>
        `token ${after.token} of ${after.job ?? 'a term'} came after ${before.token}`,
    );
}

export function doubledTicks(events) {
  const keyOf = ({ job, shard, tick, attempt }) =>
    `${job} ${tick} shard ${shard} attempt ${attempt}`;
  return [...groupBy(runsOf(events), keyOf)]
    .filter(([, starts]) => starts.length > 1)
    .map(([key, starts]) => `${key} started ${starts.length} times`);
}

/** `excused(run)` is for a runner that was frozen, which cannot notice its abort. */
export function overlappingRuns(events, excused = (_run) => false) {
  return byLock(events).flatMap((runs) => {
    let going: any[] = [];
    return runs.flatMap((run) => {
      const others = going.filter((other) => other.stoppedAt > run.at && !excused(other));
      going = [...others, run];
      return others.map(({ tick }) => `${run.job}: tick ${run.tick} started during tick ${tick}`);
    });
  });
}

/** The runs of a job, or the partitions of a task, that are going now. */
export function runningOf(events, job) {
  return runsOf(events).filter((run) => run.job === job && run.stoppedAt === Infinity);
}
