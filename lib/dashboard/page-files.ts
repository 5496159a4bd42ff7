import { createHash } from 'node:crypto';
import { Injectable } from '@nestjs/common';
import { HTML, SCRIPTS, STYLE } from './page-sources';

/** Only the browser knows the page's address: a proxy may have changed it, or dropped a slash. */
const LOADER = `import(location.origin + location.pathname.replace(/\\/*$/, '/scripts/main.mjs'));`;

function hashSource(text: string): string {
  return `'sha256-${createHash('sha256').update(text).digest('base64')}'`;
}

/**
 * The page's HTML, scripts and security policy. Nothing from a request or from the group is ever
 * written into them.
 */
@Injectable()
export class PageFiles {
  readonly html: string;
  readonly policy: string;
  readonly scripts = new Map(SCRIPTS);

  constructor() {
    const head = `<style>${STYLE}</style><script type="module">${LOADER}</script></head>`;
    this.html = HTML.replace('</head>', () => head);
    this.policy = [
      "default-src 'none'",
      `script-src 'self' ${hashSource(LOADER)}`,
      `style-src ${hashSource(STYLE)}`,
      "connect-src 'self'",
      'img-src data:',
      "base-uri 'none'",
      "form-action 'none'",
      "frame-ancestors 'none'",
      "require-trusted-types-for 'script'",
    ].join('; ');
  }
}
