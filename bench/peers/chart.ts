/** Takeover times as SVG. The axis is logarithmic, so they are dots: a bar's length would mislead. */
import { figure } from '../report';
import { FAULT_NAMES, type FaultName, FAULTS } from './faults';
import type { Results } from './results';

const WIDTH = 840;
const PLOT = { left: 330, right: 780, top: 84 };
const ROW = 16;
const GAP = 14;
const DECADES = ['1 ms', '10 ms', '100 ms', '1 s', '10 s', '100 s'];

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

function xOf(ms: number): number {
  const share = Math.log10(Math.max(ms, 1)) / (DECADES.length - 1);
  return Math.round(PLOT.left + share * (PLOT.right - PLOT.left));
}

function text(x: number, y: number, content: string, attributes = ''): string {
  return `<text x="${x}" y="${y + 4}" ${attributes}>${content}</text>`;
}

function rule(x1: number, y1: number, x2: number, y2: number): string {
  return `<line class="rule" x1="${x1}" y1="${y1}" x2="${x2}" y2="${y2}"/>`;
}

function band(results: Results, fault: FaultName, top: number): string[] {
  const rows = results.names.map((name, index) => {
    const y = top + (GAP + ROW) / 2 + index * ROW;
    const medianMs = results.medianMs(name, fault);
    const [x, worstX] = [xOf(medianMs), xOf(Math.max(...results.takeovers(name, fault)))];
    return [
      name === 'ours' ? '<g class="ours">' : '<g>',
      text(PLOT.left - 10, y, results.contenders[name].label, 'text-anchor="end"'),
      `<line x1="${x}" y1="${y}" x2="${worstX}" y2="${y}" stroke-width="2"/>`,
      `<circle cx="${x}" cy="${y}" r="4"/>`,
      text(worstX + 9, y, `${figure(medianMs)} ms`),
      '</g>',
    ].join('');
  });
  const label = text(16, top + (GAP + ROW) / 2, FAULTS[fault].label, 'class="head"');
  return [rule(16, top, WIDTH - 16, top), label, ...rows];
}

export function drawChart(results: Results, trials: number): string {
  const bandHeight = results.names.length * ROW + GAP;
  const bottom = PLOT.top + FAULT_NAMES.length * bandHeight;
  const title = 'Time from a fault on the master until a standby leads';
  const key = `Dot and figure: the median of ${trials} trials. Line: up to the worst. Further left is better; the scale is logarithmic.`;
  const axis = DECADES.flatMap((label, power) => {
    const x = xOf(10 ** power);
    const ends = [PLOT.top - 12, bottom + 12];
    return [
      rule(x, PLOT.top, x, bottom),
      ...ends.map((y) => text(x, y, label, 'text-anchor="middle"')),
    ];
  });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${bottom + 32}" width="${WIDTH}" role="img">`,
    `<title>${title}</title>`,
    `<style>${STYLE}\n</style>`,
    '<rect class="page" width="100%" height="100%" rx="6"/>',
    text(16, 22, title, 'class="head" font-size="16"'),
    text(16, 44, key),
    ...axis,
    ...FAULT_NAMES.flatMap((fault, index) => band(results, fault, PLOT.top + index * bandHeight)),
    '</svg>\n',
  ].join('\n');
}
