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
    'one holder of a lock',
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
    'jobs/record/edits.js',
    'removed: true',
    'removed: false',
    'no tick after unschedule',
  ],
  'an interval that starts where it is asked': [
    'jobs/time/schedule.js',
    'Math.floor(afterMs / everyMs)',
    '(afterMs / everyMs)',
    'one start per tick',
  ],
  'a retry without its checkpoint': [
    'jobs/run/retries.js',
    'attempt: attempt + 1',
    'attempt: attempt + 1, checkpoint: undefined',
    'checkpoints last',
  ],
  'ticks passed over without a record': [
    'jobs/record/draft.js',
    'draft.add({ ...row',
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
    'jobs/run/retries.js',
    'nowMs + Math.max(delayMs, MIN_DELAY_MS)',
    'nowMs',
    'a postponed attempt waits',
  ],
  'an import that moves progress back': [
    'jobs/stored/restore.js',
    ['saved.through > record.through', '...record.started, ...saved.started'],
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
    'count === 1 && unnumbered === 0',
    'true',
    'a one-off runs|a trigger runs|waiting is not lateness',
  ],
  'a backlog that only its owner knows of': [
    'jobs/stored/handler-record.js',
    'this.loop.wake();',
    '',
    'waiting is not lateness|a one-off runs',
  ],
  'ticks that wait unread, and are too late for it': [
    'jobs/stored/line.js',
    'if (!isWaiting ||',
    'if (true ||',
    'waiting is not lateness|a one-off runs',
  ],
  'a schedule that is not read again when it falls to this replica': [
    'jobs/stored/filing.js',
    'isOwned && !entry.isOwned',
    'false',
    'waiting is not lateness|a one-off runs|a trigger runs',
  ],
  'a tick that is late for waiting behind its own job': [
    'jobs/record/plan.js',
    'span && !',
    'false && !',
    'waiting is not lateness|a one-off runs',
  ],
  'waits that are joined across an outage': [
    'jobs/record/spans.js',
    'last && from <= last[1]',
    'last',
    'a tick that nobody was there for',
  ],
  'a one-off that is forgotten when it makes room': [
    'jobs/stored/expiry.js',
    'time <= group.clearedThrough',
    'false',
    'a call takes effect once',
  ],
  'a one-off that is forgotten after a day': [
    'jobs/stored/expiry.js',
    'time < group.serverMs - DAY_MS',
    'false',
    'a call takes effect once',
  ],
  'a one-off that is forgotten when it is replaced': [
    'jobs/stored/replace.js',
    'draft.changed && isSpent',
    'false',
    'a call takes effect once',
  ],
  'a retry with the data of the next call': [
    'jobs/stored/replace.js',
    'return !isSame &&',
    'return false &&',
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
    ['return doomed.length > 0;', 'survey.count < limit || refuse'],
    ['return false;', 'refuse'],
    'a refusal is true',
  ],
  'a one-off that a pause skips': [
    'jobs/record/plan.js',
    'if (time !== undefined) {',
    'if (false) {',
    'a one-off runs',
  ],
  'a cancel that passes a waiting tick by': [
    'jobs/record/edits.js',
    'if (schedule)',
    'if (false)',
    'cancel reaches what waits',
  ],
  'a tick that is run again without its checkpoint': [
    'jobs/record/triggers.js',
    'checkpoint: progress?.checkpoint',
    'checkpoint: undefined',
    'a tick carries on',
  ],
  'a tick that is run again without its data': [
    'jobs/record/triggers.js',
    ': progress?.data',
    ': undefined',
    'a tick carries on',
  ],
  'a tick that is run again in every shard': [
    'jobs/loop/shards.js',
    'mark.parts?.done ?? []',
    '[]',
    'a shard that has succeeded',
  ],
  'a tick that is asked for twice, and runs twice': [
    'jobs/record/triggers.js',
    [
      'if (tick === undefined)\n        return undefined;',
      'hasSucceeded && asking.again === SAME_DATA',
    ],
    ['return undefined;', 'false'],
    'asking twice adds nothing',
  ],
  "a pause that stops at a task's leftover record": [
    'work/pause.js',
    'return (await admin.setPaused(',
    'return hasTask || (await admin.setPaused(',
    'nothing starts in a pause',
  ],
  'a declared job beside a schedule of its name': [
    'jobs/loop/declared-job-loop.js',
    'if (this.namesake.isAbsent)',
    'if (true)',
    'a call takes effect once|a name has one',
  ],
  'a task beside a schedule of its name': [
    'tasks/task-loop.js',
    '!this.namesake.isAbsent &&',
    'false &&',
    'a name has one piece of work',
  ],
  'a start that overlooks the pause of its handler': [
    'jobs/stored/handler-record.js',
    'return this.isCurrent ? undefined : this.stored.read();',
    'return this.isPaused ? this.stored.read() : undefined;',
    "nothing starts in its handler's pause",
  ],
  'a retry of a tick that has succeeded since': [
    'jobs/record/reruns.js',
    ['&& !isDone(tick)', 'last !== undefined && isWanted(last)'],
    ['', 'true'],
    'retry leaves alone what has succeeded|asking twice',
  ],
  'a run that starts just after unschedule': [
    'work/job-admin.js',
    'waits.some(Boolean)',
    'false',
    'nothing starts after unschedule',
  ],
};

/** Where the search begins, for the bugs that take many seeds. It is the first that has found each. */
export const FIRST_SEEDS = {
  'a batch without a bound': 317,
  'a tick that is late for waiting behind its own job': 113,
  'a declared job beside a schedule of its name': 344,
  'a run that starts just after unschedule': 225,
  'a one-off that is forgotten after a day': 316,
  'a one-off that a pause skips': 272,
  'a tick that is run again without its data': 154,
  "a pause that stops at a task's leftover record": 1319,
  'a task beside a schedule of its name': 398,
};
