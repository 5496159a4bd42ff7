/** Jobs by name. Each takes a few requests, however large the group is. */
import type { GroupAccess } from '../group/access';
import { type Group, readGroup } from '../group/group';
import type { JobRecord } from '../jobs/state/record';
import { HandlerRecord } from '../jobs/store/handler-record';
import { quoted } from '../support/text';
import { nodeName } from '../zookeeper/node-name';
import { decode, newerFormat } from '../zookeeper/record';
import type { JobReport } from './job-report';
import { JobDescriber } from './job-status';
import { type Namesakes, readNamesakes, withData } from './namesakes';
import { shownWork } from './shown-work';

interface FoundJob {
  /** With its whole data. */
  readonly record: JobRecord;
  readonly describer: JobDescriber;
  readonly conflicts: ReadonlyMap<string, string>;
}

/** `first` stands in for a declared job's record. */
export async function readJob(
  access: GroupAccess,
  name: string,
  first?: JobRecord,
): Promise<FoundJob | undefined> {
  // Requests are served in order, so the records come after its sync.
  const [group, found] = await Promise.all([
    readGroup(access.client, access.layout),
    readNamesakes(access, nodeName(name), first),
  ]);
  if (found.hasNewer) throw newerFormat(`Job ${quoted(name)}`);
  return (await complete(access, group, [found]))[0];
}

/** Those that exist and can be read. */
export async function readReports(
  access: GroupAccess,
  group: Group,
  names: readonly string[],
): Promise<JobReport[]> {
  const all = await Promise.all(names.map((name) => readNamesakes(access, nodeName(name))));
  const found = await complete(access, group, all);
  return found.map(({ record, describer, conflicts }) => describer.report(record, conflicts));
}

async function complete(access: GroupAccess, group: Group, all: Namesakes[]): Promise<FoundJob[]> {
  const { client, layout, clock } = access;
  const shown = all
    .map((found) => shownWork({ ...found, group, handlers: [] }))
    .filter(({ jobs }) => jobs.length > 0);
  const names = new Set(shown.flatMap(({ jobs }) => jobs[0]!.definition.handler ?? []));
  const [znodes, records] = await Promise.all([
    Promise.all([...names].map((name) => client.get(`${layout.handlers}/${nodeName(name)}`))),
    Promise.all(shown.map(({ jobs }) => withData(access, jobs[0]!))),
  ]);
  const handlers = znodes.flatMap((znode) => decode(HandlerRecord, znode?.data).record ?? []);
  const describer = new JobDescriber({ group, handlers }, clock.wallMs());
  return records.map((record, index) => ({
    record,
    describer,
    conflicts: shown[index]!.conflicts,
  }));
}
