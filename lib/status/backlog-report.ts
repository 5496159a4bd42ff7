/** Whether the line for each handler's slots moves. No I/O. */
import { findEntry, isRun } from '../jobs/record/history';
import type { JobRecord } from '../jobs/record/records';

/** Of the runs that are ahead of some tick in the line. */
interface Ahead {
  readonly tick: number;
  /** When one last started or ended. */
  readonly movedAtMs: number;
  readonly longestMs: number;
  readonly isRunning: boolean;
}

/**
 * Gives a function for how long the line has stood still, ahead of a schedule that is due since
 * `dueMs`. A run may take as long as the longest before it. Undefined if nothing is or was ahead.
 */
export function standstills(
  jobs: readonly JobRecord[],
  nowMs: number,
): (handler: string, dueMs: number) => number | undefined {
  const lines = new Map<string, Ahead[]>();
  return (handler, dueMs) => {
    if (!lines.has(handler)) {
      lines.set(handler, lineOf(jobs.filter((job) => job.handler === handler)));
    }
    const ahead = lines.get(handler)!.findLast(({ tick }) => tick <= dueMs);
    if (!ahead || (!ahead.isRunning && ahead.movedAtMs < dueMs)) return undefined;
    return Math.max(nowMs - ahead.movedAtMs - (ahead.isRunning ? ahead.longestMs : 0), 0);
  };
}

/** By tick. Each also stands for all before it. */
function lineOf(jobs: JobRecord[]): Ahead[] {
  const runs = jobs.flatMap((job): Ahead[] => {
    const last = findEntry(job, isRun);
    const {
      tick,
      startedAt = 0,
      durationMs = 0,
    } = job.claim ? { ...last, ...job.claim } : (last ?? {});
    if (tick === undefined) return [];
    const movedAtMs = job.claim ? startedAt : startedAt + durationMs;
    return [{ tick, movedAtMs, longestMs: durationMs, isRunning: job.claim !== undefined }];
  });
  const line: Ahead[] = [];
  for (const run of runs.toSorted((a, b) => a.tick - b.tick)) {
    const before = line.at(-1) ?? run;
    line.push({
      tick: run.tick,
      movedAtMs: Math.max(before.movedAtMs, run.movedAtMs),
      longestMs: Math.max(before.longestMs, run.longestMs),
      isRunning: before.isRunning || run.isRunning,
    });
  }
  return line;
}
