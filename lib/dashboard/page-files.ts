import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Injectable } from '@nestjs/common';

const SCRIPTS = join(__dirname, 'page');
const ASSETS = join(__dirname, '../../assets');

/** Only the browser knows the page's address: a proxy may have changed it, or dropped a slash. */
const LOADER = `import(location.origin + location.pathname.replace(/\\/*$/, '/scripts/main.mjs'));`;

function hashSource(text: string): string {
  return `'sha256-${createHash('sha256').update(text).digest('base64')}'`;
}

/** The page, read once. Nothing of a request or of the group is ever written into it. */
@Injectable()
export class PageFiles {
  readonly html: string;
  readonly policy: string;
  readonly scripts = new Map(
    readdirSync(SCRIPTS)
      .filter((name) => name.endsWith('.mjs'))
      .map((name) => [name, readFileSync(join(SCRIPTS, name), 'utf8')]),
  );

  constructor() {
    // A browser hashes a style after it has turned CRLF into LF.
    const style = readFileSync(join(ASSETS, 'dashboard.css'), 'utf8').replaceAll('\r\n', '\n');
    const head = `<style>${style}</style><script type="module">${LOADER}</script></head>`;
    this.html = readFileSync(join(ASSETS, 'dashboard.html'), 'utf8').replace('</head>', () => head);
    this.policy = [
      "default-src 'none'",
      `script-src 'self' ${hashSource(LOADER)}`,
      `style-src ${hashSource(style)}`,
      "connect-src 'self'",
      'img-src data:',
      "base-uri 'none'",
      "form-action 'none'",
      "frame-ancestors 'none'",
      "require-trusted-types-for 'script'",
    ].join('; ');
  }
}
