import type { Attributes, Histogram, Meter } from '@opentelemetry/api';
import type { Cancel } from '../support/clock';

export interface Gauge<T> {
  readonly name: string;
  readonly description: string;
  /** Undefined leaves the point out. */
  value(subject: T): number | undefined;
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

/** At each collection, takes the value of every gauge for every subject. */
export function observeGauges<T>(
  meter: Meter,
  gauges: Gauge<T>[],
  subjects: () => Promise<[T, Attributes][]>,
): Cancel {
  const instruments = gauges.map(({ name, description }) =>
    meter.createObservableGauge(name, { description, unit: name.endsWith('_seconds') ? 's' : '' }),
  );
  const collect: Parameters<Meter['addBatchObservableCallback']>[0] = async (result) => {
    for (const [subject, attributes] of await subjects()) {
      for (const [index, instrument] of instruments.entries()) {
        const value = gauges[index]?.value(subject);
        if (value !== undefined) result.observe(instrument, value, attributes);
      }
    }
  };
  meter.addBatchObservableCallback(collect, instruments);
  return () => meter.removeBatchObservableCallback(collect, instruments);
}
