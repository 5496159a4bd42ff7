import { setTimeout as sleep } from 'node:timers/promises';
import { LeaderService, ZkLeaderModule } from 'nestjs-zk-leader';
import { address, contend, group } from './nest-contender';

const options = { name: group, connect: address, leaseMs: process.argv[2] };

void contend({ imports: [ZkLeaderModule.forRoot(options)] }, (app) => {
  const leader = app.get(LeaderService);
  return {
    get isLeader(): boolean {
      return leader.isLeader;
    },
    async inLine(): Promise<void> {
      while ((await leader.members()).length > 2) await sleep(250);
    },
  };
});
