import type { Attributes, Histogram, Meter } from '@opentelemetry/api';
import type { Cancel } from '../support/clock';

/** A scrape that would have to wait longer for the first count of the stored schedules goes without. */
export const SCRAPE_PATIENCE_MS = 700;

export interface Gauge<T> {
  readonly name: string;
  readonly description: string;
  /** Undefined leaves the point out. */
  value(subject: T): number | undefined;
  /** For a series that has ended. Default: 0. */
  readonly lastValue?: number;
}

/** The name carries the unit, since some exporters add it and some do not. None adds it twice. */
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
 * At each collection, takes the value of every gauge for every subject. An SDK may repeat a series
 * for ever once it is no longer observed, so one that has ended is given a value that alerts nobody.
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
