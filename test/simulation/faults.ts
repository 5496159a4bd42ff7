/** The faults of links, servers and event loops, which need no word from the history's script. */
import type { Member } from './member';

export function suffer({ timeline, ensemble }, { app, keeper, route }: Member, fault) {
  const { kind, durationMs, what } = fault;
  const later = (action) => timeline.after(durationMs, action);
  const cut = (ms) => (route.cutUntilMs = Math.max(route.cutUntilMs, timeline.now + ms));
  switch (kind) {
    case 'pause':
      if (what !== 'keeper') app.pause(durationMs, fault.afterSteps);
      if (what !== 'app') keeper.pause(durationMs, fault.afterSteps);
      return;
    case 'cut':
      return cut(durationMs);
    case 'slow':
      later(() => cut(fault.thenCutMs));
      return (route.slow = { ...fault, untilMs: timeline.now + durationMs });
    case 'mishap':
      return (route.mishap = { kind: fault.mishap, path: fault.path, delayMs: durationMs });
    case 'reset':
      return route.reset();
    case 'expire':
      return ensemble.expire(route.session);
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
