/** Each is a file of the build, the right code and the wrong (one piece or several), and the rule that it breaks. */

export const IN_THE_PROTOCOL = {
  'the deadline counted from the reply': [
    'election/lease.js',
    'plus)(sentAt,',
    'plus)(clock_1.now(clock),',
    'one master',
  ],
  'no version check on a claim': [
    'zookeeper/record-node.js',
    'const { version } = base;',
    `const version = data.includes('"claim"') ? -1 : base.version;`,
    'one start per tick',
  ],
  'no wait on a missing lease': [
    'election/lease.js',
    'sinceMs + this.longestLeaseMs + staggerMs',
    'sinceMs',
    'one master',
  ],
  'a release before the app has stopped leading': [
    'link/leadership.js',
    'await this.drain();',
    'this.link.setIntent({ turn: this.link.intent.turn + 1 }); await this.drain();',
    'one master',
  ],
  'a claim that is not aborted when cut off': [
    'keeper/session-proof.js',
    'return until;',
    'return clock_1.plus(sentAt, 3 * timeoutMs);',
    'one holder of a lock',
  ],
  'a deadline counted from any write, also after a silence': [
    'keeper/heartbeat.js',
    [
      'dueInMs(proof.syncedAtMs) <= 0',
      'writeInMs() : dueInMs(proof.syncedAtMs)',
      'if (until)',
      'this.redialAfterSilence(askedAt, timeoutMs)',
    ],
    [
      'false',
      'writeInMs() : dueInMs(clock.monoMs())',
      'if (false)',
      "if (op === 'set' || op === 'create') onAlive(sessionId, clock_1.plus(sentAt, timeoutMs * 2 / 3))",
    ],
    'one holder of a lock|one runner|no overlap',
  ],
  'a partition that moves before it has returned': [
    'tasks/task-loop.js',
    'if (!isOver)',
    'if (!claim.reason)',
    'one runner for a partition',
  ],
  'a new count beside the old': [
    'tasks/task-loop.js',
    'isLeft && Object.keys(record.claims).length === 0',
    'true',
    'one count of partitions',
  ],
  'a lock that is taken from second place': [
    'locks/lock-line.js',
    'const ticket = this.ticketAt(this.order[0]);',
    'const ticket = this.ticketAt(this.order[0]) ?? this.ticketAt(this.order[1]);',
    'one holder of a lock',
  ],
  'a schedule that outlives its removal': [
    'jobs/state/step.js',
    "case 'remove':",
    "case 'remove': return;",
    'no tick after unschedule',
  ],
  'an interval that starts where it is asked': [
    'jobs/time/schedule.js',
    'Math.floor(afterMs / everyMs)',
    '(afterMs / everyMs)',
    'one start per tick',
  ],
  'a retry without its checkpoint': [
    'jobs/state/runs.js',
    'number: attempt.number + 1',
    'number: attempt.number + 1, checkpoint: undefined',
    'checkpoints last',
  ],
  'a claim that only a connection which is cut can remove': [
    'link/run-client.js',
    [
      'isCutOff() ? sendThrough(keeper, request) : own.send(request)',
      'this.isCutOff() ? this.keeper',
    ],
    ['own.send(request)', 'false ? this.keeper'],
    'jobs carry on',
  ],
  'ticks passed over without a record': [
    'jobs/state/outcomes.js',
    'addEntry(draft, { ...row',
    'void ({ ...row',
    'no silent loss',
  ],
};

export const IN_THE_SERVICES = {
  'locks without a bound': [
    'locks/locks.js',
    'this.bytes + bytes > limits_1.MAX_CALLER_BYTES',
    'false',
    'a good guest',
  ],
  'a caller that goes ahead when the entry in front has merely given up': [
    'locks/lock-line.js',
    'this.forget(entry);\n                this.known',
    'this.order.splice(0, this.order.indexOf(entry) + 1);\n                this.known',
    'one holder of a lock',
  ],
  'an entry that is left behind by a lost reply': [
    'locks/lock-line.js',
    'this.cleaner.doubt(owner.parent, true);',
    '',
    'a call of a lock ends',
  ],
  'a tick past the end of its schedule': [
    'jobs/time/schedule.js',
    'tick <= endAt ? tick : Infinity',
    'tick',
    'a refused call takes no effect',
  ],
  'a postponed attempt that does not wait': [
    'jobs/state/runs.js',
    'Math.max(ending.delayMs, MIN_DELAY_MS)',
    '0',
    'a postponed attempt waits',
  ],
  'an import that moves progress back': [
    'jobs/state/importing.js',
    ['saved.through > draft.through', '...draft.started, ...saved.started'],
    ['true', '...saved.started'],
    'a call takes effect once',
  ],
  'a batch without a bound': [
    'zookeeper/batcher.js',
    'batch.bytes + bytes > maxBytes',
    'false',
    'a refusal is true|a refused call|no errors',
  ],
  'commands that are missed in a row': [
    'group/commands.js',
    'count === 1',
    'true',
    'a one-off runs|a trigger runs|a tick is owed',
  ],
  'a schedule that is not read again when it falls to this replica': [
    'jobs/stored/scheduler.js',
    'isOwned && !entry.isOwned',
    'false',
    'a one-off runs|a trigger runs|a tick is owed',
  ],
  'a one-off that is forgotten when it makes room': [
    'jobs/state/expiry.js',
    'time <= group.clearedThrough',
    'false',
    'a call takes effect once',
  ],
  'a one-off that is forgotten after a day': [
    'jobs/state/expiry.js',
    'time < group.serverMs - clock_1.DAY_MS',
    'false',
    'a call takes effect once',
  ],
  'a one-off that is forgotten when it is replaced': [
    'jobs/state/definition.js',
    'draft.pastOneOffs.includes(time) ||',
    '',
    'a call takes effect once',
  ],
  'a retry with the data of the next call': [
    'jobs/state/definition.js',
    'keepInput(draft, event);',
    '',
    'attempts have the same data|a run has the data',
  ],
  'data that is deleted ahead of its schedule': [
    'work/footprint.js',
    'const writes = [',
    `for (const { deletion } of children.splice(0)) await access.client.commit({ writes: [deletion] }).catch(() => {});
    const writes = [`,
    'no errors',
  ],
  'a limit that takes no account of the room that others make': [
    ['work/collector.js', 'work/schedule-writer.js'],
    ['return doomed.length > 0;', 'else if (survey.count >= limit)'],
    ['return false;', 'else'],
    'a refusal is true',
  ],
  'a cancel that passes a waiting tick by': [
    'jobs/state/steering.js',
    "event.dueMs, 'cancelled'",
    "0, 'cancelled'",
    'cancel reaches what waits',
  ],
  'a tick that is run again without its checkpoint': [
    'jobs/state/runs.js',
    'checkpoint: progress?.checkpoint',
    'checkpoint: undefined',
    'a tick carries on',
  ],
  'a tick that is run again without its data': [
    'jobs/state/runs.js',
    ': progress?.data',
    ': undefined',
    'a tick carries on',
  ],
  'a tick that is run again in every shard': [
    'jobs/shards.js',
    'attempt.parts?.done ?? []',
    '[]',
    'a shard that has succeeded',
  ],
  'a tick that is asked for twice, and runs twice': [
    ['jobs/state/triggers.js', 'jobs/state/runs.js'],
    ['attempt.tick !== tick ||', "attempt.rerun !== 'same data'"],
    ['true ||', 'true'],
    'asking twice adds nothing',
  ],
  "a pause that stops at a task's leftover record": [
    'work/pause.js',
    'if (job && (await admin.edit(',
    'if (job && !hasTask && (await admin.edit(',
    'nothing starts in a pause',
  ],
  'a declared job beside a schedule of its name': [
    'jobs/declared-job.js',
    'if (!this.namesake.isAbsent)',
    'if (false)',
    'a call takes effect once|a name has one',
  ],
  'a task beside a schedule of its name': [
    'tasks/task-loop.js',
    '!this.namesake.isAbsent &&',
    'false &&',
    'a name has one piece of work',
  ],
  'a start that overlooks the pause of its handler': [
    'jobs/run/handler-pause.js',
    'return this.isCurrent ? undefined : this.stored.read();',
    'return undefined;',
    "nothing starts in its handler's pause",
  ],
  'a retry of a tick that has succeeded since': [
    'jobs/state/reruns.js',
    ['&& !isDone(tick)', 'last !== undefined && isWanted(last)'],
    ['', 'true'],
    'retry leaves alone what has succeeded|asking twice',
  ],
  'a run that starts just after unschedule': [
    'work/removal.js',
    'waits.some(Boolean)',
    'false',
    'nothing starts after unschedule',
  ],
};

/** Found by the histories with no faults. */
export const IN_THE_RULES = {
  'a one-off that a pause skips': [
    'jobs/state/outcomes.js',
    '(0, record_1.oneOffTimeOf)(draft) === undefined &&',
    '',
    'the history says',
  ],
  'a further attempt that a new handler cancels, so that `retry` passes it by': [
    'jobs/state/clock.js',
    "outcome: 'failed',",
    "outcome: 'cancelled',",
    'the history says|a call gives',
  ],
  'a waiting tick that a new handler cancels': [
    'jobs/state/definition.js',
    'keepInput(draft, event);',
    "keepInput(draft, event); if (old.definition.handler !== definition.handler) outcomes_1.passOver(draft, nowMs, 'cancelled', '');",
    'the history says|what is owed|the views say',
  ],
  'a run that has not succeeded although it knew of no abort': [
    'jobs/run/call-handler.js',
    'return mayKnowOfAbort ||',
    'return true ||',
    'the history says',
  ],
  'a tick that is skipped for falling into a restart': [
    'jobs/declared-job.js',
    ['this.noteOwedSince();'],
    ['this.noteOwedSince(); this.job = { ...job, restartedAtMs: context.time.nowMs() };'],
    'the history says|what is owed|each run is',
  ],
  'a backoff that counts from an earlier attempt': [
    'jobs/state/runs.js',
    'notBefore: nowMs + ms',
    'notBefore: attempt.rerun ? nowMs : nowMs + ms',
    'each run is',
  ],
  'a trigger that lapses behind a postponed attempt': [
    'jobs/state/runs.js',
    "else if (outcome === 'postponed') {",
    "else if (outcome === 'postponed') { for (const each of draft.owed) outcomes_1.drop(draft, each, { outcome: 'missed' });",
    'the history says|the views say',
  ],
  'a waiting tick that keeps its old data when the times change': [
    'jobs/state/runs.js',
    '(0, record_1.firstAttemptAt)(tick)',
    '{ ...record_1.firstAttemptAt(tick), input: draft.definition }',
    'each run is',
  ],
  'a one-off that is recorded as missed when it is replaced': [
    'jobs/state/definition.js',
    'if (oneOff !== undefined) {',
    "if (oneOff !== undefined) { outcomes_1.passOver(draft, nowMs, 'missed', '');",
    'the history says',
  ],
  'a deadline that does not count the wait for a slot': [
    'jobs/state/clock.js',
    'missedWithinMs ?? Infinity',
    'Infinity',
    'each run is',
  ],
  'a `get` that leaves out the triggers that wait': [
    'status/job-status.js',
    'owed.filter(triggers_1.isWaitingTrigger)',
    '[]',
    'the views say',
  ],
};

export const IN_THE_STATUS = {
  'a job with no replica that is no trouble': [
    'status/verdict.js',
    "'overdue' : 'unowned'",
    "'overdue' : undefined",
    'no work stands still',
  ],
  'a handler with no replica that is no trouble': [
    'status/tally.js',
    'if (queuedSinceMs < Infinity)',
    'if (queuedSinceMs < Infinity && isRunnable)',
    'no work stands still',
  ],
  'a task with no replica that is no trouble': [
    'status/task-report.js',
    'unchangedMs > tolerance.overdueMs',
    'false',
    'no work stands still',
  ],
  "a failure that its handler's pause hides": [
    'status/tally.js',
    'if (failure || job.isStuck',
    'if ((failure && !job.handlerFacts.isPaused) || job.isStuck',
    'no newest tick has failed',
  ],
  'a trigger that waits unseen': [
    'status/verdict.js',
    "!('start' in todo)",
    "!('start' in todo) || todo.start.trigger",
    'no work stands still',
  ],
  'an alarm for a backlog that moves': [
    'status/tally.js',
    'this.movedAtMs + this.quietMs',
    '0',
    'no false alarm',
  ],
  'a rate limit that each replica takes whole': [
    'jobs/stored/scheduler.js',
    'sessions.length || 1',
    '1',
    'the rate limit allows',
  ],
  "an alarm for a rate limit's wait": [
    'status/tally.js',
    ' - this.rateWaitMs',
    '',
    'no false alarm',
  ],
  'a prefix that removes more': [
    'status/job-reader.js',
    ["name.startsWith(scope.prefix ?? '')", "(scope.prefix ?? '')"],
    ['true', "('')"],
    'a prefix removes',
  ],
};

/** Found by trying every sequence of events. */
export const IN_THE_STATE_MACHINE = {
  'an interrupted one-off that shows nothing when it is stored again': [
    'jobs/state/definition.js',
    '(0, one_offs_1.showInterruption)(draft);',
    '',
    'a tick vanishes',
  ],
  "a trigger that lapses in its job's pause": [
    'jobs/state/outcomes.js',
    'if (isRetryOfTick(attempt))',
    'if (isRetryOfTick(attempt) || (attempt.number === 1 && nowMs > attempt.dueAt))',
    'a trigger does not wait',
  ],
  'a one-off that runs again after unschedule': [
    'jobs/state/steering.js',
    'const pastOneOffs = (0, one_offs_1.pastOneOffsOf)(draft);',
    'const pastOneOffs = [];',
    'a tick is owed although it has begun',
  ],
  'a tick that is passed over when the times change': [
    'jobs/state/definition.js',
    'leaveOldTimes(draft, definition.times, nowMs);',
    '',
    'a tick vanishes',
  ],
};

/** Where the search begins, for the bugs that take many seeds. It is the first that has found each. */
export const FIRST_SEEDS = {
  'a deadline counted from any write, also after a silence': 133,
  'a run that has not succeeded although it knew of no abort': 100,
  'a one-off that is forgotten after a day': 380,
  'a one-off that is forgotten when it makes room': 449,
  'a one-off that is forgotten when it is replaced': 223,
  'a new count beside the old': 140,
  'data that is deleted ahead of its schedule': 320,
  'a cancel that passes a waiting tick by': 1242,
  'a tick that is run again without its checkpoint': 102,
  'a tick that is run again without its data': 154,
  'a tick that is run again in every shard': 711,
  "a pause that stops at a task's leftover record": 114,
  'a declared job beside a schedule of its name': 548,
  'a task beside a schedule of its name': 1936,
  'a retry of a tick that has succeeded since': 643,
  'a run that starts just after unschedule': 155,
  "a failure that its handler's pause hides": 166,
  'a trigger that waits unseen': 122,
  'a rate limit that each replica takes whole': 59,
  "an alarm for a rate limit's wait": 29,
  'a one-off that a pause skips': 97,
  'an alarm for a backlog that moves': 29,
};
