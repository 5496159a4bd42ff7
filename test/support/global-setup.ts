import { startZooKeeper } from '../../scripts/zookeeper';

/** One server for every test that does not harm it. Each test has a group of its own. */
export default async function setup(project) {
  const server = await startZooKeeper();
  project.provide('connect', server.connect);
  return () => server.dispose();
}
