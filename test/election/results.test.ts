/** Work that is returned as an Observable or a thenable. */
import { setImmediate as nextTurn } from 'node:timers/promises';
import knex from 'knex';
import {
  currentJobRun,
  LockService,
  MasterCron,
  NotMasterError,
  OnJob,
  OnlyOnMaster,
  SingletonTask,
} from 'nestjs-zk-leader';
import { BehaviorSubject, defer, EMPTY, lastValueFrom, map, of, Subject, throwError } from 'rxjs';
import { describe } from 'vitest';
import { test, until } from '../support/test';

const YEARLY = '0 0 1 1 *';
const zk = { standalone: true };
const soon = { timeoutMs: 10_000 };

describe.for(['returned', 'resolved'])('an Observable that is %s', (how) => {
  const give = (source) => (how === 'returned' ? source : Promise.resolve(source));

  test('by a job decides its outcome, and is unsubscribed at a cancel', async ({
    boot,
    expect,
  }) => {
    let source;
    class Work {
      @MasterCron(YEARLY, { name: 'job' }) run() {
        return give(source);
      }
    }
    const { jobs } = await boot({ providers: [Work], zk });
    const ended = async () => (await jobs.trigger('job')).ended();
    const seen = [];
    source = defer(() => of(seen.push(currentJobRun()?.job)));
    expect([await ended(), seen]).toMatchObject([{ outcome: 'succeeded' }, ['job']]);
    source = EMPTY;
    expect(await ended()).toMatchObject({ outcome: 'succeeded' });
    source = throwError(() => new Error('no'));
    expect(await ended()).toMatchObject({ outcome: 'failed', error: 'no' });

    source = new Subject();
    const last = ended();
    await until(() => source.observed, soon);
    await jobs.cancel('job');
    expect([await last, source.observed]).toMatchObject([{ outcome: 'cancelled' }, false]);
  });

  test('by a handler or a task runs until the shutdown', async ({ boot, expect }) => {
    const sources = [new Subject(), new Subject(), new Subject()];
    class Work {
      @OnJob('report') report() {
        return give(sources[0]);
      }

      @SingletonTask() consume() {
        return give(sources[1]);
      }
    }
    const { app, jobs, leader, logs } = await boot({
      providers: [Work],
      zk: { ...zk, drainTimeoutMs: 50 },
    });
    await jobs.schedule('report:1', { handler: 'report', at: new Date() });
    leader.whileLeader(() => give(sources[2]));
    await until(() => sources.every(({ observed }) => observed), soon);
    await app.close();
    expect(sources.map(({ observed }) => observed)).toEqual([false, false, false]);
    expect(logs.join()).not.toMatch(/failed|stuck|ignore/);
  });

  test('under a lock keeps it until its end or the abort', async ({ boot, expect }) => {
    const locks = (await boot({ zk })).app.get(LockService);
    expect(await locks.withLock('lock', () => give(of(1, 2)))).toBe(2);
    const [source, controller] = [new Subject(), new AbortController()];
    const held = locks.withLock('lock', () => give(source), { signal: controller.signal });
    await until(() => source.observed, soon);
    await expect(locks.withLock('lock', () => {}, { waitMs: 0 })).rejects.toThrow('not taken');
    controller.abort(new Error('enough'));
    await expect(held).rejects.toThrow('enough');
    expect(source.observed).toBe(false);
  });
});

describe('a gated call', () => {
  class Gated {
    @OnlyOnMaster() give(result) {
      return result;
    }

    @OnlyOnMaster() async resolve(result) {
      return result;
    }

    @OnlyOnMaster({ onStandby: 'skip' }) lenient(result) {
      return result;
    }
  }

  async function master(boot) {
    const { app, leader, logs } = await boot({ providers: [Gated], zk });
    const gated = app.get(Gated);
    /** Steps down, and calls `finish` once a handover that did not wait would be over. */
    const orderOf = async (finish) => {
      const order = [];
      const handover = leader.stepDown().then(() => order.push('handover'));
      // The group is in memory, so a round trip is a turn or two.
      for (let count = 0; count < 20; count++) await leader.members();
      order.push('end');
      finish();
      await handover;
      return [...order, ...logs.filter((line) => line.includes('drainTimeoutMs'))];
    };
    return { gated, leader, logs, orderOf };
  }

  /** A real builder, on a connection that answers when it is told to. */
  function query() {
    const builder: any = knex({ client: 'pg' })('orders');
    const state = { sent: [], answer: undefined };
    builder.client.runner = () => ({
      run: () =>
        new Promise((resolve) => ((state.answer = resolve), state.sent.push(builder.toString()))),
    });
    return { builder, state };
  }

  test.for([
    ['give', 'complete'],
    ['resolve', 'error'],
    ['give', 'unsubscribe'],
  ])(
    'by %s holds up a handover until its subscription ends by %s',
    async ([method, end], { boot, expect }) => {
      const { gated, orderOf } = await master(boot);
      const source = new Subject();
      const subscription = (await gated[method](source))
        .pipe(map(String))
        .subscribe({ error() {} });
      const finish = () => (end === 'unsubscribe' ? subscription : source)[end]();
      expect(await orderOf(finish)).toEqual(['end', 'handover']);
    },
  );

  test("in an Observable's work passes during the handover", async ({ boot, expect }) => {
    const { gated, leader } = await master(boot);
    const work = defer(() => until(() => !leader.isLeader).then(() => gated.give('ran')));
    const result = lastValueFrom(gated.give(work));
    await leader.leave();
    expect(await result).toBe('ran');
  });

  test('gives a Subject that is still one', async ({ boot, expect }) => {
    const { gated } = await master(boot);
    const source = new BehaviorSubject(1);
    gated.give(source).next(2);
    expect([source.value, gated.give(source).value]).toEqual([2, 2]);
  });

  test.for(['then', 'catch', 'finally'])(
    'that gives a query builder holds up a handover from its %s, and sends it once',
    async (starter, { boot, expect }) => {
      const { gated, orderOf } = await master(boot);
      const { builder, state } = query();
      const chained = gated.give(gated.give(builder)).where('id', 1).limit(2);
      expect([chained === builder, state.sent]).toEqual([true, []]);
      const rows = chained[starter]((value) => value);
      expect(await orderOf(() => state.answer(['row']))).toEqual(['end', 'handover']);
      expect(await rows).toEqual(['row']);
      expect(state.sent).toEqual(['select * from "orders" where "id" = 1 limit 2']);
      expect(Object.hasOwn(builder, 'then')).toBe(false);
    },
  );

  test('does not start a lazy subclass of Promise', async ({ boot, expect }) => {
    const { gated } = await master(boot);
    let starts = 0;
    class Lazy extends Promise<any> {
      // oxlint-disable-next-line unicorn/no-thenable -- it is the subject
      override then(onValue?, onError?): any {
        return Promise.resolve(++starts).then(onValue, onError);
      }
    }
    const result = gated.give(new Lazy(() => {}));
    await nextTurn();
    expect([starts, await result]).toEqual([0, 1]);
  });

  test('whose result is started late holds up a handover from then on', async ({
    boot,
    expect,
  }) => {
    const { gated, orderOf } = await master(boot);
    const source = new Subject();
    const result = gated.give(source);
    await nextTurn();
    result.subscribe();
    expect(await orderOf(() => source.complete())).toEqual(['end', 'handover']);
  });

  test('whose result is not started holds up nothing, and it does not start on a standby', async ({
    boot,
    expect,
  }) => {
    const { gated, leader, logs } = await master(boot);
    const { builder, state } = query();
    const work = defer(() => of(state.sent.push('subscribed')));
    const [strict, lenient] = [gated.give(work), gated.lenient(work)];
    gated.give(builder);
    await leader.leave();
    await expect(lastValueFrom(strict)).rejects.toThrow(NotMasterError);
    await expect(Promise.resolve(builder)).rejects.toThrow(NotMasterError);
    expect(await lastValueFrom(lenient, { defaultValue: 'empty' })).toBe('empty');
    expect(state.sent).toEqual([]);
    expect(logs.join()).not.toMatch('drainTimeoutMs');
  });
});
