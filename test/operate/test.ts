import { inject } from 'vitest';
import { test as base } from '../support/test';
import { startWebApp } from './web-app';

export const test = base.extend<any>({
  /** A relay to the shared server. */
  link: async ({ relay }, use) => use(await relay(inject('connect'))),

  /** Starts members of `group` that serve the status page. */
  web: async ({ group }, use) => {
    const started: any[] = [];
    await use(async (config) => {
      const web = await startWebApp(group, config);
      started.push(web);
      return web;
    });
    await Promise.all(started.map(({ app }) => app.close()));
  },
});
