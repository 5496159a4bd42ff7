/** Failover time against the stall that a master survives, as SVG. Both axes are logarithmic. */
import type { ContenderName } from './contenders';
import type { Results } from './results';
import { chart, classOf, rule, text } from './svg';

const PLOT = { left: 70, right: 770, top: 70, bottom: 400 };
const STALLS_S = [0.3, 0.5, 1, 2, 5, 10, 20];
const FAILOVERS_S = [0.4, 1, 2, 5, 10, 20, 50];
/** Two contenders may be level, so the labels of ours go below the dot and the others' above. */
const LABEL_SHIFT = 9;

function shareOf(ms: number, marksS: number[]): number {
  return Math.log(ms / 1000 / marksS[0]!) / Math.log(marksS.at(-1)! / marksS[0]!);
}

const xOf = (ms: number): number =>
  Math.round(PLOT.left + shareOf(ms, STALLS_S) * (PLOT.right - PLOT.left));
const yOf = (ms: number): number =>
  Math.round(PLOT.bottom - shareOf(ms, FAILOVERS_S) * (PLOT.bottom - PLOT.top));

export function drawTradeOff(results: Results, stallsMs: Record<ContenderName, number>): string {
  const across = STALLS_S.flatMap((seconds) => {
    const x = xOf(seconds * 1000);
    return [
      rule(x, PLOT.top, x, PLOT.bottom),
      text(x, PLOT.bottom + 14, `${seconds} s`, 'text-anchor="middle"'),
    ];
  });
  const up = FAILOVERS_S.flatMap((seconds) => {
    const y = yOf(seconds * 1000);
    return [
      rule(PLOT.left, y, PLOT.right, y),
      text(PLOT.left - 8, y, `${seconds} s`, 'text-anchor="end"'),
    ];
  });
  const dots = results.names.map((name) => {
    const [x, y] = [xOf(stallsMs[name]), yOf(results.lostHostMs(name))];
    const labelY = y + (classOf(name) ? LABEL_SHIFT : -LABEL_SHIFT);
    const label = text(x + 8, labelY, results.contenders[name].label);
    return `<g${classOf(name)}><circle cx="${x}" cy="${y}" r="5"/>${label}</g>`;
  });
  return chart(
    'Failover after a lost host, against the stall that a master survives',
    'Up: the median time until a standby leads. Right: the longest stall that costs no term. Lower and further right is better.',
    PLOT.bottom + 34,
    [...across, ...up, ...dots],
  );
}
