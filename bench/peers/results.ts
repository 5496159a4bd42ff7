import { median } from '../report';
import type { Contender, ContenderName } from './contenders';
import type { FaultName } from './faults';
import type { Trial } from './trials';

export class Results {
  readonly names: ContenderName[];

  constructor(
    readonly contenders: Record<ContenderName, Contender>,
    private readonly trials: Trial[],
  ) {
    this.names = Object.keys(contenders) as ContenderName[];
  }

  of(name: ContenderName, fault: FaultName): Trial[] {
    const contender = this.contenders[name];
    return this.trials.filter((trial) => trial.contender === contender && trial.fault === fault);
  }

  takeovers(name: ContenderName, fault: FaultName): number[] {
    return this.of(name, fault).map(({ takeoverMs }) => takeoverMs);
  }

  /** The median over the faults in which a master can say nothing any more. */
  lostHostMs(name: ContenderName): number {
    const faults = ['hostLost', 'frozen', 'silent'] as const;
    return median(faults.flatMap((fault) => this.takeovers(name, fault)));
  }

  medianMs(name: ContenderName, fault: FaultName): number {
    return median(this.takeovers(name, fault));
  }
}
