import { runsOf, termsOf } from '../support/history';

const [LEFT, ROW, WIDTH, ROW_SECONDS] = [80, 22, 1200, 120];
const COLOURS = { term: '#2a7de1', run: '#1b1f24', fault: '#e5484d' };

/** Who led, who ran what and each fault, with one band of lanes for every two minutes. */
export function drawTimeline({ events, faults, slots }): string {
  const startMs = events[0].at;
  const lanes = [
    'servers',
    ...[...new Set<number>(slots.values())]
      .toSorted((a, b) => a - b)
      .map((slot) => `replica ${slot + 1}`),
  ];
  const bandMs = ROW_SECONDS * 1000;
  const bands = Math.ceil((events.at(-1).at - startMs) / bandMs);
  const top = (band, lane) => 50 + (band * (lanes.length + 1) + lane) * ROW;

  const bar = (replica, from, to, colour, inset, title, opacity = 1) => {
    const lane = replica === undefined ? 0 : slots.get(replica) + 1;
    const parts = [];
    for (let at = from - startMs; at <= to - startMs; at = (Math.floor(at / bandMs) + 1) * bandMs) {
      const band = Math.floor(at / bandMs);
      const width = ((Math.min(to - startMs, (band + 1) * bandMs) - at) / bandMs) * WIDTH;
      const x = LEFT + ((at % bandMs) / bandMs) * WIDTH;
      parts.push(
        `<rect x="${x.toFixed(1)}" y="${top(band, lane) + inset[0]}" width="${Math.max(width, 1).toFixed(1)}" height="${inset[1]}" fill="${colour}" opacity="${opacity}"><title>${title}</title></rect>`,
      );
    }
    return parts.join('');
  };

  const legend = [
    ['term', 'master'],
    ['run', 'run'],
    ['fault', 'fault'],
  ].map(
    ([key, label], index) =>
      `<rect x="${LEFT + index * 90}" y="12" width="12" height="12" fill="${COLOURS[key]}"/><text x="${LEFT + 18 + index * 90}" y="22">${label}</text>`,
  );
  const labels = Array.from({ length: bands }, (_, band) => [
    `<text x="${LEFT}" y="${top(band, 0) - 4}" fill="#656d76">${(band * ROW_SECONDS) / 60} min</text>`,
    ...lanes.map(
      (name, lane) =>
        `<text x="8" y="${top(band, lane) + 15}">${name}</text><rect x="${LEFT}" y="${top(band, lane)}" width="${WIDTH}" height="${ROW - 2}" fill="#f2f4f7"/>`,
    ),
  ]);
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${LEFT + WIDTH + 10} ${top(bands, 0)}" font-family="sans-serif" font-size="12">`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    ...legend,
    ...labels.flat(),
    ...faults.map(({ replica, from, to, kind }) =>
      bar(
        replica,
        from,
        to - 100 > from ? to - 100 : from + 200,
        COLOURS.fault,
        [0, ROW - 2],
        kind,
        0.35,
      ),
    ),
    ...termsOf(events).map(({ replica, from, to, token }) =>
      bar(replica, from, Math.max(from, to), COLOURS.term, [2, 8], `term ${token}`),
    ),
    ...runsOf(events).map(({ replica, at, stoppedAt, job }) =>
      bar(replica, at, stoppedAt < Infinity ? stoppedAt : at, COLOURS.run, [13, 5], job, 0.6),
    ),
    '</svg>',
  ].join('\n');
}
