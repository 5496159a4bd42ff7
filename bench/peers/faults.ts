import type { ContenderProcess } from './contender-process';

export interface Fault {
  readonly label: string;
  /** The master has shutdown hooks, unless the fault is about their absence. */
  readonly withoutHooks?: true;
  inject(master: ContenderProcess): void;
  /** For a master that is to come back once it has been replaced. */
  revive?(master: ContenderProcess): void;
}

export const FAULTS = {
  close: { label: 'graceful close', inject: (master) => master.tell('close') },
  term: { label: 'SIGTERM, with hooks', inject: (master) => master.signalApp('SIGTERM') },
  bareTerm: {
    label: 'SIGTERM, no hooks',
    withoutHooks: true,
    inject: (master) => master.signalApp('SIGTERM'),
  },
  kill: { label: 'kill -9 of the app', inject: (master) => master.signalApp('SIGKILL') },
  exception: { label: 'uncaught exception', inject: (master) => master.tell('throw') },
  hostLost: { label: 'app and keeper killed', inject: (master) => master.signalHost('SIGKILL') },
  frozen: {
    label: 'frozen with SIGSTOP',
    inject: (master) => master.signalHost('SIGSTOP'),
    revive: (master) => master.signalHost('SIGCONT'),
  },
  silent: { label: 'silent network', inject: (master) => master.link.silence() },
} satisfies Record<string, Fault>;

export type FaultName = keyof typeof FAULTS;

export const FAULT_NAMES = Object.keys(FAULTS) as FaultName[];
