import { historyOf } from '#lib/jobs/state/packed-history';
import { jobFromJson } from '#lib/jobs/store/codec';

/** The entries in the JSON of a job's znode, newest first. */
export function storedHistoryOf(json) {
  return historyOf(jobFromJson(json));
}
