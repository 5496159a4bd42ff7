import type { Command } from '../command';
import { doctor } from './doctor';
import { handover } from './handover';
import { history } from './history';
import { pause, resume, trigger } from './job-actions';
import { prune } from './prune';
import { status } from './status';

export const COMMANDS = new Map<string, Command>(
  Object.entries({ status, history, trigger, pause, resume, handover, prune, doctor }),
);
