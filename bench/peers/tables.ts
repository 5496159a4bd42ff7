import { figure, medianAndWorst, printTable } from '../report';
import type { ContenderName } from './contenders';
import { FAULT_NAMES, type FaultName, FAULTS } from './faults';
import type { Results } from './results';
import type { Trial } from './trials';

export function printComparison(results: Results): void {
  const { names, contenders } = results;
  const header = ['fault', ...names.map((name) => contenders[name].label)];
  const row = (fault: FaultName, cell: (name: ContenderName) => string): string[] => [
    FAULTS[fault].label,
    ...names.map(cell),
  ];

  printTable(
    'Contenders',
    ['contender', 'settings'],
    Object.values(contenders).map(({ label, settings }) => [label, settings]),
  );
  printTable(
    'From the fault until the standby leads: median / worst, ms; the best median in bold',
    header,
    FAULT_NAMES.map((fault) => {
      const bestMs = Math.min(...names.map((name) => results.medianMs(name, fault)));
      return row(fault, (name) => {
        const cell = medianAndWorst(results.takeovers(name, fault));
        return results.medianMs(name, fault) === bestMs ? `**${cell}**` : cell;
      });
    }),
  );
  printTable(
    'How long the old master believed that it led after the takeover (if frozen, after its thaw): median / worst, ms',
    header,
    FAULT_NAMES.map((fault) => row(fault, (name) => overlapCell(results.of(name, fault)))),
  );
  printTable('The same, counted from the fault', header, [
    row('silent', (name) => beliefCell(results.of(name, 'silent'), ({ beliefMs }) => beliefMs)),
  ]);
}

function beliefCell(trials: Trial[], valueOf: (trial: Trial) => number): string {
  const bound = trials.some(({ stillBelieves }) => stillBelieves) ? 'at least ' : '';
  return bound + medianAndWorst(trials.map(valueOf));
}

function overlapCell(trials: Trial[]): string {
  const count = overlapsIn(trials);
  if (count === 0) return 'never';
  const cell = beliefCell(trials, ({ overlapMs = 0 }) => overlapMs);
  return `${cell} (in ${count} of ${trials.length})`;
}

function overlapsIn(trials: Trial[]): number {
  return trials.filter(({ overlapMs }) => overlapMs !== undefined).length;
}

export function printTradeOff(results: Results, stallsMs: Record<ContenderName, number>): void {
  printTable(
    'The stall that a master survives, and the time that a lost host costs (ms)',
    ['contender', 'tolerated stall', 'failover'],
    results.names.map((name) => [
      results.contenders[name].label,
      figure(stallsMs[name]),
      figure(results.lostHostMs(name)),
    ]),
  );
}
