import type { Attributes, Histogram, Meter } from '@opentelemetry/api';
import type { Cancel } from '../support/clock';

/**
 * How long a scrape waits for a count of the stored schedules. If the first count takes longer, the
 * scrape leaves out the gauges that need it.
 */
export const SCRAPE_PATIENCE_MS = 700;

export interface Gauge<T> {
  readonly name: string;
  readonly description: string;
  /** Undefined leaves the point out. */
  value(subject: T): number | undefined;
  /** The value that is reported once more when a series has ended. Default: 0. */
  readonly lastValue?: number;
}

/**
 * The name ends in the unit, since some exporters add the unit to a name and some do not. No
 * exporter adds it to a name that has it.
 */
export function secondsHistogram(
  meter: Meter,
  name: `${string}_seconds`,
  description: string,
  explicitBucketBoundaries: number[],
): Histogram {
  const advice = { explicitBucketBoundaries };
  return meter.createHistogram(name, { description, unit: 's', advice });
}

/**
 * At each collection, takes the value of every gauge for every subject. An SDK may repeat the last
 * value of a series for ever once the series is no longer observed. So a series that has ended is
 * given a last value that alerts nobody.
 */
export function observeGauges<T>(
  meter: Meter,
  gauges: Gauge<T>[],
  subjects: () => Promise<[T, Attributes][]>,
): Cancel {
  const instruments = gauges.map(({ name, description }) =>
    meter.createObservableGauge(name, { description, unit: name.endsWith('_seconds') ? 's' : '' }),
  );
  const live = gauges.map(() => new Map<string, Attributes>());
  const collect: Parameters<Meter['addBatchObservableCallback']>[0] = async (result) => {
    const all = await subjects();
    const keys = all.map(([, attributes]) => JSON.stringify(attributes));
    for (const [index, gauge] of gauges.entries()) {
      const [instrument, ended] = [instruments[index]!, live[index]!];
      const series = (live[index] = new Map());
      for (const [place, [subject, attributes]] of all.entries()) {
        const value = gauge.value(subject);
        if (value === undefined) continue;
        result.observe(instrument, value, attributes);
        series.set(keys[place], attributes);
        ended.delete(keys[place]!);
      }
      for (const attributes of ended.values()) {
        result.observe(instrument, gauge.lastValue ?? 0, attributes);
      }
    }
  };
  meter.addBatchObservableCallback(collect, instruments);
  return () => meter.removeBatchObservableCallback(collect, instruments);
}
