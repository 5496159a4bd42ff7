/** An operator's exports and imports, in a history of calls. */
import { ROOT_PATH } from '../member';
import type { VirtualApp, VirtualGroup } from '../virtual-group';

/** Until the sessions of the old replicas have ended, and no write of theirs can land. */
const QUIET_MS = 9000;

export class Backups {
  /** Those of the last export. */
  items: any[] = [];
  private readonly backup;

  constructor(private readonly group: VirtualGroup) {
    this.backup = { ...group.library.load('work/export'), ...group.library.load('work/import') };
  }

  get schedules() {
    return this.items.filter(({ type, record }) => type === 'schedule' && !record.removed);
  }

  async save({ replica }: VirtualApp) {
    const items = [];
    const listener = {
      progressed() {},
      unreadable: (segment) => this.group.errors.push(`${segment} is unreadable`),
    };
    for await (const some of this.backup.exportGroup(
      replica.access,
      listener,
      replica.closedSignal,
    ))
      items.push(...some);
    this.items = JSON.parse(JSON.stringify(items));
  }

  loaderOf(app: VirtualApp, item) {
    const source = this.items.at(-1);
    const { access, schedules } = app.replica;
    const work = async () =>
      (await this.backup.Importer.begin(access, schedules, source)).addSchedule(item);
    return app.jobs.serve({ subject: 'import', isEdit: true }, work);
  }

  /** With no replica up, the schedules go to a group that has never had them. */
  async move() {
    const { group } = this;
    await group.pass(QUIET_MS);
    await this.asScript((app) => this.save(app));
    for (const folder of ['schedules', 'handlers', 'queue'])
      group.ensemble.deleteAll(`${ROOT_PATH}/${folder}`);
    await this.asScript(async ({ replica: { access, schedules, closedSignal } }) => {
      const importer = await this.backup.Importer.begin(access, schedules, this.items.at(-1));
      for (const item of this.items) {
        if (item.type === 'handler') await importer.addHandler(item.record, closedSignal);
        if (item.type === 'schedule') await importer.addSchedule(item);
      }
      await importer.end(closedSignal);
    });
  }

  /** An operator repeats what an outage has cut short. */
  private async asScript(work: (app: VirtualApp) => Promise<void>) {
    const { group } = this;
    const app = await group.add({ autoJoin: false });
    const { client } = app.replica.access;
    await group.finish(client.persist(() => work(app), app.replica.closedSignal));
    await group.finish(app.close());
  }
}
