export const WIDTH = 840;

/** It paints its own background, since a page's theme need not be the system's. */
const STYLE = `
  svg { font: 12px system-ui, sans-serif; color: #59636e }
  text, circle { fill: currentColor }
  line { stroke: currentColor }
  .page { fill: #fff }
  .rule { color: #d8dee4 }
  .head { color: #1f2328; font-weight: 600 }
  .ours { color: #0860ca; font-weight: 600 }
  @media (prefers-color-scheme: dark) {
    svg { color: #9ba3ad }
    .page { fill: #0d1117 }
    .rule { color: #30363d }
    .head { color: #f0f6fc }
    .ours { color: #58a6ff }
  }`;

export function text(x: number, y: number, content: string, attributes = ''): string {
  return `<text x="${x}" y="${y + 4}" ${attributes}>${content}</text>`;
}

export function rule(x1: number, y1: number, x2: number, y2: number): string {
  return `<line class="rule" x1="${x1}" y1="${y1}" x2="${x2}" y2="${y2}"/>`;
}

/** A chart with its title and, under that, its key. */
export function chart(title: string, key: string, height: number, parts: string[]): string {
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" width="${WIDTH}" role="img">`,
    `<title>${title}</title>`,
    `<style>${STYLE}\n</style>`,
    '<rect class="page" width="100%" height="100%" rx="6"/>',
    text(16, 22, title, 'class="head" font-size="16"'),
    text(16, 44, key),
    ...parts,
    '</svg>\n',
  ].join('\n');
}

export function classOf(contender: string): string {
  return /ours/i.test(contender) ? ' class="ours"' : '';
}
