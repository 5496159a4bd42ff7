/** The faults of links, servers and event loops, which need no word from the history's script. */
import type { Member } from './member';

/** A fault of the network hits the keeper's connection, the app's, or by default both. */
export function suffer(
  { timeline, ensemble },
  { app, keeper, route, appRoute, guardRoute }: Member,
  fault,
) {
  const { kind, durationMs, what, connection } = fault;
  const routes = { keeper: [route, guardRoute], app: [appRoute] }[connection] ?? [
    route,
    guardRoute,
    appRoute,
  ];
  const later = (action) => timeline.after(durationMs, action);
  const cut = (ms) => {
    for (const each of routes) each.cutUntilMs = Math.max(each.cutUntilMs, timeline.now + ms);
  };
  switch (kind) {
    case 'pause':
      if (what !== 'keeper') app.pause(durationMs, fault.afterSteps);
      if (what !== 'app') keeper.pause(durationMs, fault.afterSteps);
      return;
    case 'cut':
      return cut(durationMs);
    case 'slow':
      later(() => cut(fault.thenCutMs));
      return routes.forEach(
        (each) => (each.slow = { ...fault, untilMs: timeline.now + durationMs }),
      );
    case 'mishap':
      return routes.forEach(
        (each) => (each.mishap = { kind: fault.mishap, path: fault.path, delayMs: durationMs }),
      );
    case 'reset':
      return routes.forEach((each) => each.reset());
    case 'expire':
      return routes.forEach((each) => each === guardRoute || ensemble.expire(each.session));
    case 'outage':
      return ensemble.outage(durationMs);
    case 'follower':
      return ensemble.killFollower(durationMs);
    case 'lag':
      ensemble.lagMs = fault.lagMs;
      return later(() => (ensemble.lagMs = 0));
    default:
      throw new Error(`There is no fault "${kind}".`);
  }
}
