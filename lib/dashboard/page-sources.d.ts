/**
 * The page's files as text, so that a bundler takes them along. `scripts/embed.mjs` generates the
 * module that this file declares.
 */
export declare const HTML: string;
export declare const STYLE: string;
export declare const SCRIPTS: [name: string, source: string][];
