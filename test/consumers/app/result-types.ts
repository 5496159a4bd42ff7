/** Only compiled: the types of a run's data and checkpoint, and of a lock's result. */
import type { JobRun, LockService } from 'nestjs-zk-leader';
import { of } from 'rxjs';

type Same<A, B> =
  (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
type Holds<Checks extends true[]> = Checks;
type Data<T> = JobRun<T>['data'];
type Id = string & { readonly brand: 'id' };
type Tree = Date | Tree[] | { [name: string]: Tree };

interface Folder {
  at: Date;
  folders: Folder[];
}

declare class Tenant {
  since: Date;
  describe(): string;
}

export type DataChecks = Holds<
  [
    Same<JobRun['data'], unknown>,
    Same<Data<any>, any>,
    Same<Data<undefined>, undefined>,
    Same<Data<Date>, string>,
    Same<Data<URL>, string>,
    Same<Data<Id>, Id>,
    Same<Data<Date | null | 1>, string | null | 1>,
    Same<Data<Date[]>, string[]>,
    Same<Data<readonly Date[]>, readonly string[]>,
    Same<Data<[Date, number?]>, [string, number?]>,
    Same<Data<{ at?: Date; readonly on: boolean }>, { at?: string; readonly on: boolean }>,
    Same<Data<{ a: any; b: unknown }>, { a: any; b: unknown }>,
    Same<Data<{ kind: 'a'; at: Date } | { kind: 'b' }>, { kind: 'a'; at: string } | { kind: 'b' }>,
    Same<Data<Record<string, Date>>[string], string>,
    Same<Data<Tenant>, { since: string }>,
    Same<Data<{ toJSON(): { at: Date } }>, { at: string }>,
    Same<Data<Folder>['folders'][number]['at'], string>,
    Same<Extract<Data<Tree>, string>, string>,
    Same<JobRun<unknown, { at: Date }>['lastCheckpoint'], { at: string } | undefined>,
  ]
>;

export async function carryOn(run: JobRun<{ at: Date }, { at: Date }>): Promise<JobRun> {
  await run.checkpoint({ at: new Date() });
  await run.checkpoint(run.lastCheckpoint ?? run.data);
  // @ts-expect-error it is text
  run.data.at.getTime();
  return run;
}

export function narrow(run: JobRun): JobRun<{ tenant: string }> {
  // @ts-expect-error its data may be anything
  run satisfies JobRun<{ tenant: string }>;
  return run as JobRun<{ tenant: string }>;
}

export function wrap<T>(locks: LockService, work: () => Promise<T>): Promise<T> {
  return locks.withLock('lock', work);
}

export function results(locks: LockService, anything: any, thenable: PromiseLike<number>) {
  return [
    locks.withLock('lock', () => 1),
    locks.withLock<number>('lock', async () => 1),
    locks.withLock('lock', () => thenable),
    locks.withLock('lock', ({ fencingToken }) => of(fencingToken)),
    locks.withLock('lock', async () => of(1)),
    locks.withLock('lock', () => anything),
    locks.withLock('lock', async ({ signal }) => anything(signal)),
    locks.withLock('lock', async () => [1]),
  ] as const;
}

type Result<Index extends number> = Awaited<ReturnType<typeof results>[Index]>;

export type LockChecks = Holds<
  [
    Same<Result<0>, number>,
    Same<Result<1>, number>,
    Same<Result<2>, number>,
    Same<Result<3>, number | undefined>,
    Same<Result<4>, number | undefined>,
    Same<Result<5>, any>,
    Same<Result<6>, any>,
    Same<Result<7>, number[]>,
  ]
>;

export function widen(
  run: JobRun<{ tenant: string; at: Date }>,
): [JobRun, JobRun<{ tenant: string }>] {
  return [run, run];
}
