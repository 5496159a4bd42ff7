/**
 * A backup as JSON Lines. Each line begins with a checksum of that line and all lines before it, so
 * a reader can name the first line that was edited, moved or left out. The file is ASCII, which no
 * shell's code page garbles.
 */
import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { crc32 } from 'node:zlib';
import * as v from 'valibot';
import { messageOf } from '../support/errors';
import { quoted } from '../support/text';
import { BackupItem } from '../work/backup';
import { CliError } from './exit';

const FORMAT = 1;
const HEADER = { type: 'nestjs-zk-leader', format: FORMAT };
const LINE = /^\{"sum":"([\da-f]{8})",(.*)$/s;
/** A record and its shards go into one request of 1 MB, and an escape takes six bytes. */
const MAX_LINE_LENGTH = 8 * 2 ** 20;

export class BackupWriter {
  private sum = 0;

  header(group: string, exportedAt: Date): string {
    return this.line({ ...HEADER, group, exportedAt });
  }

  line(item: object): string {
    const rest = JSON.stringify(item)
      .slice(1)
      .replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
    this.sum = crc32(rest, this.sum);
    return `{"sum":"${this.sum.toString(16).padStart(8, '0')}",${rest}\n`;
  }
}

/**
 * Yields the items of a backup, of which the `group` item is the last. It throws at the first line
 * that is not as it was written.
 */
export async function* readBackup(path: string): AsyncGenerator<BackupItem> {
  let [number, sum, isOver] = [0, 0, false];
  const refuse = (problem: string): never => {
    throw new CliError('failed', `${quoted(path)}, line ${number}: ${problem}.`);
  };
  for await (const text of linesOf(path)) {
    number++;
    if (text.trim() === '') continue;
    if (isOver) refuse('there is more after the end of the export');
    const [, given, rest = ''] = LINE.exec(text.trim()) ?? [];
    if (sum === 0 && !rest.startsWith(`"type":"${HEADER.type}"`)) {
      refuse('this is not how an export begins. It has to be UTF-8');
    }
    const isFirst = sum === 0;
    sum = crc32(rest, sum);
    if (Number.parseInt(given ?? '', 16) !== sum) {
      refuse('it was cut or edited, or a line before it is missing');
    }
    const item = v.safeParse(v.pipe(v.string(), v.parseJson()), `{${rest}`).output as {
      format?: number;
    };
    if (isFirst && item.format !== FORMAT) {
      refuse('it is in a newer format; upgrade nestjs-zk-leader');
    }
    if (isFirst) continue;
    const { issues } = v.safeParse(BackupItem, item, { abortEarly: true });
    if (issues) refuse(`it cannot be imported (${issues[0].message})`);
    isOver = (item as BackupItem).type === 'group';
    yield item as BackupItem;
  }
  if (!isOver) refuse('the file ends here, before the end of the export');
}

/** Only the start of a line that is too long is yielded, so that line fails its checksum. */
async function* linesOf(path: string): AsyncGenerator<string> {
  const isFile = await stat(path).then(
    (found) => found.isFile(),
    (error: unknown) => {
      throw new CliError('usage', `Cannot read ${quoted(path)} (${messageOf(error)}).`);
    },
  );
  if (!isFile) {
    throw new CliError(
      'usage',
      `${quoted(path)} is no file. It is read twice: to check it, and to load it.`,
    );
  }
  let rest = '';
  for await (const chunk of createReadStream(path, 'utf8')) {
    const lines = (rest + (chunk as string)).split('\n');
    rest = lines.pop()!;
    yield* lines;
    if (rest.length > MAX_LINE_LENGTH) break;
  }
  yield rest;
}
