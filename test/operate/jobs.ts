import { until } from '../../scripts/wait';

/** A tick so far off that only a trigger runs the job. */
export const RARELY = '0 0 29 2 *';

export const HOSTILE_NAME = '<img src=x onerror=alert(1)>"\'&?/#%2F\x1b[2J\u202e名';
export const HOSTILE_ERROR = '</td><script>alert(2)</script>\x1b]0;title\x07\u009b2J\nsecond line';

/** Waits until ZooKeeper has a record of each job, which the owner writes just after it boots. */
export async function registered(group, count, options?) {
  const inspector = group.inspector(options);
  const path = `${group.root}/jobs`;
  await until(async () => {
    const children = (await inspector.children(path)) ?? [];
    const records = await Promise.all(children.map((name) => inspector.get(`${path}/${name}`)));
    return records.filter((znode) => znode?.data).length >= count;
  });
  return inspector;
}
