import { defineJob } from '#lib/jobs/define-job';
import { HISTORY_LENGTH, storedHistory } from '#lib/jobs/record/history';
import { newJobRecord } from '#lib/jobs/record/records';
import { encode } from '#lib/zookeeper/record';

export const REPLICA_ID = 'billing-7d9f8b6c5d-x2k4q:1';

/** Stores the records that `copies` of a job in `fixtures/replica.ts` have after weeks of runs. */
export async function seedHistories(
  group,
  { name, cron, copies },
  errorOf = (_age): any => undefined,
) {
  const inspector = group.inspector({ tls: group.defaults.options?.tls });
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
  const history = storedHistory(entries);
  await inspector.ensure(`${group.root}/jobs`);
  await Promise.all(
    Array.from({ length: copies }, (_, index) => {
      const job = defineJob('seed', cron, { name: `${name}-${index}` }, () => {});
      const record = encode({ ...newJobRecord(job, Date.now()), ...history });
      return inspector.put(`${group.root}/jobs/${job.name}`, record);
    }),
  );
}

/** A mean claim and a mean outcome, since a link's recording may have caught more of either. */
export function bytesOfRun(requests) {
  const writes = requests.filter(({ text }) => text.includes('/jobs/'));
  const meanBytes = (isClaim) => {
    const some = writes.filter(({ text }) => text.includes('"claim"') === isClaim);
    return some.reduce((sum, { bytes }) => sum + bytes, 0) / some.length;
  };
  return meanBytes(true) + meanBytes(false);
}
