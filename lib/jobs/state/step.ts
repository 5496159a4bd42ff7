/**
 * The state machine of a job. Every change of a record is a `step`, whoever makes it: the job's
 * owner, a call of the service, the command line or an import. It does no I/O, and reads no clock.
 */
import { type AssignEvent, onAssign } from './assigning';
import { type ClockEvent, onClock, type SkipEvent } from './clock';
import { type DefineEvent, onDefine, onRegister, type RegisterEvent } from './definition';
import { type ImportEvent, onImport } from './importing';
import { passOver } from './outcomes';
import type { Draft, JobRecord } from './record';
import {
  type CheckpointEvent,
  type EndEvent,
  type HandBackEvent,
  type MarkEvent,
  onCheckpoint,
  onEnd,
  onHandBack,
  onStart,
  type StartEvent,
} from './runs';
import { type CancelEvent, onCancel, onPause, onRemove, onResume } from './steering';
import { type AskEvent, onAsk } from './triggers';

export type JobChange =
  | DefineEvent
  | RegisterEvent
  | ImportEvent
  | { readonly type: 'remove' }
  | { readonly type: 'pause' }
  | { readonly type: 'resume' }
  | CancelEvent
  | AskEvent
  | AssignEvent
  | ClockEvent
  | SkipEvent
  | StartEvent
  | CheckpointEvent
  | MarkEvent
  | HandBackEvent
  | EndEvent;

/** Gives the very same record if the event changes nothing. */
export function step(record: JobRecord, event: JobChange, nowMs: number): JobRecord {
  const draft: Draft = { ...record };
  apply(draft, event, nowMs);
  for (const field in draft) {
    if (draft[field as keyof Draft] !== record[field as keyof Draft]) return draft;
  }
  return record;
}

function apply(draft: Draft, event: JobChange, nowMs: number): void {
  switch (event.type) {
    case 'define':
      return onDefine(draft, event, nowMs);
    case 'register':
      return onRegister(draft, event, nowMs);
    case 'import':
      return onImport(draft, event, nowMs);
    case 'remove':
      return onRemove(draft);
    case 'pause':
      return onPause(draft, nowMs);
    case 'resume':
      return onResume(draft, nowMs);
    case 'cancel':
      return onCancel(draft, event);
    case 'ask':
      return onAsk(draft, event, nowMs);
    case 'assign':
      return onAssign(draft, event);
    case 'clock':
      return onClock(draft, event, nowMs);
    case 'skip':
      return passOver(draft, Math.min(event.untilMs, nowMs), 'skipped', event.reason);
    case 'start':
      return onStart(draft, event);
    case 'checkpoint':
      return onCheckpoint(draft, event);
    case 'mark':
      return void (draft.run = { ...draft.run!, ...event.marks });
    case 'hand back':
      return onHandBack(draft);
    case 'end':
      return onEnd(draft, event, nowMs);
  }
}
