import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';
import { installSystemPackages } from '../../scripts/system-packages';

const NAMES = ['chromium', 'chromium-browser', 'google-chrome-stable', 'google-chrome'];
const MAC_CHROME = '/Applications/Google Chrome.app/Contents/MacOS/Google Chrome';
const ADVICE =
  'Chromium is not installed. Put it on PATH, or set CHROMIUM_PATH to it or to Chrome.';

function find(): string | undefined {
  const folders = (process.env.PATH ?? '').split(delimiter);
  const onPath = NAMES.flatMap((name) => folders.map((folder) => join(folder, name)));
  return process.env.CHROMIUM_PATH?.trim() || [...onPath, MAC_CHROME].find(existsSync);
}

export async function launchChromium() {
  if (!find()) await installSystemPackages({ apt: ['chromium', 'fonts-liberation'] }, ADVICE);
  return chromium.launch({ executablePath: find(), args: ['--disable-gpu', '--disable-quic'] });
}
