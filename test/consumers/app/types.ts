/** Only compiled. Were a type to decay to `any`, an expected error would go missing. */
import { type JobRun, type LeaderService, MasterCron, ZkLeaderModule } from 'nestjs-zk-leader';
import { ZkLeaderTestingModule } from 'nestjs-zk-leader/testing';
import type { Observable } from 'rxjs';

export function use(leader: LeaderService, run: JobRun): [Observable<boolean>, Date, string] {
  ZkLeaderModule.forRootAsync({ useFactory: () => ({ name: 'billing', leaseMs: 2000 }) });
  // @ts-expect-error there is no such strategy
  ZkLeaderModule.forRoot({ strategy: 'vote' });
  // @ts-expect-error there is no such policy
  MasterCron('0 3 * * *', { timeZone: 'Europe/Berlin', missed: 'some' });
  // @ts-expect-error there is no such role
  ZkLeaderTestingModule.forRoot({ role: 'observer' });
  // @ts-expect-error there may be no master
  return [leader.isLeader$, run.scheduledAt, leader.leader.id];
}
