/** What may be given as data or as a checkpoint, and what it arrives as. */
import { runInNewContext } from 'node:vm';
import { DateTime } from 'luxon';
import { expect } from 'vitest';
import { smallJson } from '#lib/support/json';
import { test } from '../support/test';

class Secret {
  readonly #value = 1;

  get value() {
    return this.#value;
  }
}

class Tenant {
  id = 42;

  describe() {
    return `tenant ${this.id}`;
  }
}

class Filters {}

const REFUSED = {
  'a Buffer': Buffer.from('abc'),
  'a typed array': new Float32Array(2),
  'an ArrayBuffer': new ArrayBuffer(2),
  'an Error': Object.assign(new Error('no'), { code: 1 }),
  'an Error with toJSON': Object.assign(new Error('no'), { toJSON: () => ({}) }),
  'an Error of another realm': runInNewContext('new Error("no")'),
  'a RegExp': /a/,
  'a Promise': Promise.resolve(1),
  'an invalid Date': new Date(NaN),
  'an invalid DateTime': DateTime.invalid('no'),
  'a WeakMap': new WeakMap(),
  URLSearchParams: new URLSearchParams('a=1'),
  'a Blob': new Blob(['a']),
  'an iterator': [1].values(),
  'a boxed NaN': Object(NaN),
  'a class with only private fields': new Secret(),
  'a toJSON that gives a Map': { toJSON: () => new Map([[1, 2]]) },
};

test.for(Object.keys(REFUSED))('%s is refused, wherever it is', (name) => {
  const value = REFUSED[name];
  expect(() => smallJson('Data', value)).toThrow('Data is not JSON (it has no form in JSON).');
  expect(() => smallJson('Data', [{ field: value }])).toThrow('"field" has no form');
});

test('undefined and holes in an array are refused', () => {
  expect(() => smallJson('Data', { ids: [1, undefined] })).toThrow('item 1 has no form');
  expect(() => smallJson('Data', Object.assign([], { 1: 1 }))).toThrow('item 0 has no form');
});

test('plain objects, instances with fields and values with a JSON form are kept', () => {
  const value = {
    absent: undefined,
    empty: [{}, [], Object.create(null), runInNewContext('({})'), new Filters(), null],
    tenant: new Tenant(),
    text: [new URL('https://example.com/'), DateTime.utc(2030), new Date(0)],
    entity: { toJSON: () => ({ id: 1 }) },
  };
  expect(smallJson('Data', value)).toBe(JSON.stringify(value));
});

test('a trigger and a checkpoint refuse a Buffer, and a Date arrives as ISO text', async ({
  boot,
}) => {
  const { jobs } = await boot({ zk: { standalone: true } });
  const seen = [];
  jobs.add('job', '0 0 1 1 *', async ({ data, checkpoint }) => {
    seen.push(data);
    await checkpoint(Buffer.from('a'));
  });
  await expect(jobs.trigger('job', { data: Buffer.from('a') })).rejects.toThrow('is not JSON');
  const { error } = await (await jobs.trigger('job', { data: { at: new Date(0) } })).ended();
  expect(seen).toEqual([{ at: '1970-01-01T00:00:00.000Z' }]);
  expect(error).toMatch('the checkpoint is not JSON');
});
