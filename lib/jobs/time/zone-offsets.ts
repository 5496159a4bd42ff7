/**
 * A zone's offsets from UTC. They are cached, since asking the system takes longer than all the
 * rest of finding a tick.
 */
import { Info, type Zone } from 'luxon';
import { DAY_MS } from '../../support/clock';
import { Memo } from '../../support/memo';

/** No zone changes its offset twice within this time. */
const STRIDE_MS = 5 * DAY_MS;
/** The cache holds nine years, which is as far away as a tick can be unless it uses `L` or `#`. */
const MAX_STRIDES = 700;
const MAX_ZONES = 1000;

interface Stride {
  readonly offsetMs: number;
  /**
   * The first second that has `laterOffsetMs`, which may be the very end of the stride. Infinity if
   * the offset does not change within the stride.
   */
  readonly changeMs: number;
  readonly laterOffsetMs: number;
}

export class ZoneOffsets {
  private static readonly known = new Memo<string, ZoneOffsets>(MAX_ZONES);
  private readonly strides = new Memo<number, Stride>(MAX_STRIDES);

  /** Throws for an unknown zone. */
  static of(name: string): ZoneOffsets {
    return ZoneOffsets.known.get(name, () => {
      const zone = Info.normalizeZone(name);
      if (!zone.isValid) throw new Error(`unknown time zone "${name}"`);
      return new ZoneOffsets(zone);
    });
  }

  private constructor(private readonly zone: Zone) {}

  at(ms: number): number {
    const stride = this.strides.get(Math.floor(ms / STRIDE_MS), this.look);
    return ms < stride.changeMs ? stride.offsetMs : stride.laterOffsetMs;
  }

  /** The first second in (fromMs, toMs] whose offset is not `offsetMs`. */
  changeBetween(fromMs: number, toMs: number, offsetMs: number): number | undefined {
    if (this.zone.isUniversal) return undefined;
    for (let index = Math.floor(fromMs / STRIDE_MS); index * STRIDE_MS < toMs; index++) {
      const { changeMs, laterOffsetMs } = this.strides.get(index, this.look);
      if (fromMs < changeMs && changeMs <= toMs && laterOffsetMs !== offsetMs) return changeMs;
    }
    return undefined;
  }

  private readonly look = (index: number): Stride => {
    const ask = (ms: number): number => this.zone.offset(ms) * 60_000;
    let [low, high] = [index * STRIDE_MS, (index + 1) * STRIDE_MS];
    const [offsetMs, laterOffsetMs] = [ask(low), ask(high)];
    if (offsetMs === laterOffsetMs) return { offsetMs, changeMs: Infinity, laterOffsetMs };
    while (high - low > 1000) {
      const middle = low + Math.floor((high - low) / 2000) * 1000;
      if (ask(middle) === offsetMs) low = middle;
      else high = middle;
    }
    return { offsetMs, changeMs: high, laterOffsetMs };
  };
}
