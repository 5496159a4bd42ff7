import { figure, medianAndWorst, printTable, verdict } from '../report';
import type { ContenderName } from './contenders';
import { FAULT_NAMES, type FaultName, FAULTS } from './faults';
import type { Results } from './results';
import type { Trial } from './trials';

const LIMITS_MS: Record<FaultName, number> = {
  close: 25,
  term: 25,
  bareTerm: 25,
  kill: 50,
  exception: 50,
  hostLost: 2000,
  frozen: 2000,
  silent: 2000,
};

/** This library's median is at most the peer's, divided by the number. */
const SHARES: [FaultName[], ContenderName, number][] = [
  [['hostLost', 'frozen', 'silent'], 'tunedCurator', 2],
  [['hostLost', 'frozen', 'silent'], 'curator', 15],
  [['kill'], 'tunedCurator', 100],
];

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

/** Two times within `resolutionMs` of each other are level. */
export function printTargets(results: Results, resolutionMs: number): void {
  const row = (fault: FaultName, limitMs: number, source?: string): string[] => {
    const oursMs = results.medianMs('ours', fault);
    const target = `${figure(limitMs)} ms${source ? `: ${source}` : ''}`;
    return [FAULTS[fault].label, target, `${figure(oursMs)} ms`, verdict(oursMs <= limitMs)];
  };
  const shares = SHARES.flatMap(([faults, peer, divisor]) =>
    faults.map((fault) => {
      const source = `1/${divisor} of ${results.contenders[peer].label}`;
      return row(fault, results.medianMs(peer, fault) / divisor, source);
    }),
  );
  const handovers = (['close', 'term'] as const).map((fault) => {
    const curatorMs = Math.min(
      results.medianMs('curator', fault),
      results.medianMs('tunedCurator', fault),
    );
    return row(fault, curatorMs + resolutionMs, `Curator's better median, plus one probe`);
  });
  const all = FAULT_NAMES.flatMap((fault) => results.of('ours', fault));
  const overlaps = overlapsIn(all);

  printTable(
    'Targets for the median',
    ['measure', 'at most', 'measured', 'verdict'],
    [
      ...FAULT_NAMES.map((fault) => row(fault, LIMITS_MS[fault])),
      ...shares,
      ...handovers,
      [
        '`isLeader` true on a deposed master',
        'never',
        `in ${overlaps} of ${all.length} trials`,
        verdict(overlaps === 0),
      ],
    ],
  );
}
