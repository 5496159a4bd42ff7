import type { Command } from '../command';
import { doctor } from './doctor';
import { exportCommand } from './export';
import { handover } from './handover';
import { history } from './history';
import { importCommand } from './import';
import { cancel, pause, resume, unschedule } from './job-actions';
import { prune } from './prune';
import { retry } from './retry';
import { status } from './status';
import { trigger } from './trigger';

export const COMMANDS = new Map<string, Command>(
  Object.entries({
    status,
    history,
    trigger,
    retry,
    pause,
    resume,
    cancel,
    unschedule,
    handover,
    prune,
    export: exportCommand,
    import: importCommand,
    doctor,
  }),
);
