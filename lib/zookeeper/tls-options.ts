import { resolve } from 'node:path';
import * as v from 'valibot';
import { flag, parseOptions, text, typed } from '../support/validation';
import type { TlsSettings } from './protocol';

const NOT_PEM = 'not PEM. For a path, use the option whose name ends in File.';

const pem = typed(
  v.optional(
    v.pipe(
      v.unknown(),
      // A PEM from a one-line environment variable has its line ends spelt out as `\n`.
      v.transform((value) =>
        [value]
          .flat()
          .join('\n')
          .replace(/(\\r)?\\n/g, '\n'),
      ),
      v.includes('-----BEGIN ', NOT_PEM),
    ),
  ),
);

const file = typed(
  v.optional(
    v.pipe(
      v.string('not a path.'),
      v.excludes('-----BEGIN ', 'not a path. For PEM, use the option without File.'),
      // Made absolute, since a keeper may start after the app has changed its working directory.
      v.transform((path) => resolve(path)),
    ),
  ),
);

const FIELDS = {
  ca: pem,
  caFile: file,
  cert: pem,
  certFile: file,
  key: pem,
  keyFile: file,
  passphrase: typed(text(1000)),
  servername: typed(text(255)),
} satisfies Record<keyof TlsSettings, unknown>;

const PARTS = ['ca', 'cert', 'key'] as const;

function variableOf(name: string): string {
  return `ZK_TLS_${name.replace('File', '_FILE').toUpperCase()}`;
}

/**
 * Any TLS setting turns TLS on, unless the `tls` option is false. If that option is not given,
 * `ZK_TLS` can turn TLS off in the same way.
 */
export function resolveTls(
  subject: string,
  option: unknown,
  env: NodeJS.ProcessEnv,
): TlsSettings | undefined {
  const parse = <T>(name: string, schema: v.GenericSchema<unknown, T>, value: unknown): T =>
    parseOptions(subject, { [name]: schema }, { [name]: value }, () => true)[name]!;
  const isObject = typeof option === 'object' && option !== null;
  const isOn = isObject || (parse('tls', flag, option) ?? parse('ZK_TLS', flag, env.ZK_TLS));
  if (isOn === false) return undefined;

  const given = parseOptions(`${subject}, in "tls"`, FIELDS, isObject ? option : {}, () => true);
  const isGiven = (name: string): boolean =>
    [name, `${name}File`, name.replace('File', '')].some((each) => Reflect.get(given, each));
  const entries = Object.entries(FIELDS).map(([name, schema]): [string, string | undefined] => [
    name,
    isGiven(name)
      ? given[name as keyof typeof given]
      : parse(variableOf(name), schema, env[variableOf(name)]),
  ]);
  const settings: TlsSettings = Object.fromEntries(entries.filter(([, value]) => value));

  const twice = PARTS.find((part) => settings[part] && settings[`${part}File`]);
  if (twice) throw new Error(`${subject}: give tls.${twice} or tls.${twice}File, not both.`);
  if (!(settings.cert ?? settings.certFile) !== !(settings.key ?? settings.keyFile)) {
    throw new Error(`${subject}: a client certificate needs both tls.certFile and tls.keyFile.`);
  }
  return isOn || Object.keys(settings).length > 0 ? settings : undefined;
}
