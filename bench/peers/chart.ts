/** Takeover times as SVG. The axis is logarithmic, so they are dots: a bar's length would mislead. */
import { figure } from '../report';
import { FAULT_NAMES, type FaultName, FAULTS } from './faults';
import type { Results } from './results';
import { chart, classOf, rule, text, WIDTH } from './svg';

const PLOT = { left: 360, right: 780, top: 84 };
const ROW = 16;
const GAP = 14;
const DECADES = ['1 ms', '10 ms', '100 ms', '1 s', '10 s', '100 s'];

function xOf(ms: number): number {
  const share = Math.log10(Math.max(ms, 1)) / (DECADES.length - 1);
  return Math.round(PLOT.left + share * (PLOT.right - PLOT.left));
}

function band(results: Results, fault: FaultName, top: number): string[] {
  const rows = results.names.map((name, index) => {
    const y = top + (GAP + ROW) / 2 + index * ROW;
    const medianMs = results.medianMs(name, fault);
    const [x, worstX] = [xOf(medianMs), xOf(Math.max(...results.takeovers(name, fault)))];
    return [
      `<g${classOf(name)}>`,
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
  const bands = FAULT_NAMES.flatMap((fault, index) =>
    band(results, fault, PLOT.top + index * bandHeight),
  );
  return chart(title, key, bottom + 32, [...axis, ...bands]);
}
