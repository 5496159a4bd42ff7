import { hostZone } from '#lib/jobs/time/parse-schedule';
import { HISTORY_LENGTH, packHistory } from '#lib/jobs/state/packed-history';
import { BROKEN_CLOCK_MS } from '#lib/jobs/limits';
import { dataFieldsOf } from '#lib/jobs/store/data';
import { encode } from '#lib/zookeeper/record';

export const REPLICA_ID = 'billing-7d9f8b6c5d-x2k4q:1';
const WRITTEN_AT_ONCE = 100;

function fullHistory(errorOf) {
  const entries = Array.from({ length: HISTORY_LENGTH }, (_, age) => {
    const [tick, error] = [Math.floor(Date.now() / 60_000 - age - 1) * 60_000, errorOf(age)];
    const outcome: any = error ? 'failed' : 'succeeded';
    return {
      tick,
      attempt: 1,
      outcome,
      replica: REPLICA_ID,
      startedAt: tick + 120,
      durationMs: 345,
      error,
    };
  });
  return packHistory(entries);
}

/** `znodesOf(index)` gives the paths and texts of one record, from inside `folder`. */
async function seed(group, folder, count, znodesOf) {
  const inspector = group.inspector({ tls: group.defaults.options?.tls });
  await inspector.ensure(`${group.root}/${folder}`);
  for (let from = 0; from < count; from += WRITTEN_AT_ONCE) {
    const writes = Array.from({ length: Math.min(count - from, WRITTEN_AT_ONCE) }, (_, index) =>
      znodesOf(from + index),
    )
      .flat()
      .map(([path, data]) => ({
        op: 'create',
        mode: 'persistent',
        path: `${group.root}/${folder}/${path}`,
        data,
      }));
    await inspector.commit({ writes });
  }
}

/** Stores the records that `copies` of a job in `fixtures/replica.ts` have after weeks of runs. `cron` may be a function of the index. */
export function seedHistories(
  group,
  { name, cron, copies }: any,
  errorOf = (_age): any => undefined,
) {
  const history = fullHistory(errorOf);
  return seed(group, 'jobs', copies, (index) => {
    const time = typeof cron === 'function' ? cron(index) : cron;
    const schedule = { time, zone: hostZone(), zoneIsPinned: false };
    const record = { name: `${name}-${index}`, schedule, placement: 'master', started: [] };
    return [[record.name, encode({ ...record, through: Date.now(), ...history })]];
  });
}

/** The same for stored schedules, whose ticks are owed from `fromMs`. `scheduleOf` gives `time` and `zone`. */
export function seedSchedules(
  group,
  { handler, count, fromMs, scheduleOf, dataBytes = 0, error = undefined as any, prefix = '' },
) {
  if (fromMs > Date.now() + BROKEN_CLOCK_MS) {
    throw new Error(
      'A replica would put this "fromMs" down to a broken clock, and start from now.',
    );
  }
  const history = fullHistory(() => error);
  return seed(group, 'schedules', count, (index) => {
    const name = `${prefix || handler}-${index}`;
    const json = JSON.stringify({ tenantId: `tenant-${index}`.padEnd(dataBytes - 15, '.') });
    const { data, dataNode } = dataFieldsOf(json);
    const schedule = { ...scheduleOf(index), zoneIsPinned: true };
    const record = {
      name,
      schedule,
      placement: 'master',
      through: fromMs,
      started: [],
      ...history,
    };
    const own = [name, encode({ ...record, handler, data, dataNode })];
    return dataNode ? [own, [`${name}/${dataNode}`, json]] : [own];
  });
}

/** A claim and an outcome. A link's recording may have caught more of either. */
export function bytesOfRun(requests) {
  const writes = requests.filter(
    ({ text }) => text.includes('/jobs/') && text.includes('"history"'),
  );
  const meanBytes = (isClaim) => {
    const some = writes.filter(({ text }) => text.includes('"claim"') === isClaim);
    const count = some.reduce((sum, { text }) => sum + text.split('"history"').length - 1, 0);
    return some.reduce((sum, { bytes }) => sum + bytes, 0) / count;
  };
  return meanBytes(true) + meanBytes(false);
}
