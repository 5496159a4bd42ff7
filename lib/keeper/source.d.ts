/** `main.ts` with all that it imports, as one script. `scripts/embed.mjs` makes it. */
export declare const KEEPER_SOURCE: string;
