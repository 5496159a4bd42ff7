import { Controller, Get } from '@nestjs/common';
import { LeaderService } from 'nestjs-zk-leader';
import { REPLICA_ID } from './address';

interface Point {
  id: string;
  isMaster: boolean;
  master: { id: string; host: string; port: unknown } | null;
}

@Controller('point')
export class PointController {
  constructor(private readonly group: LeaderService) {}

  @Get('master')
  master(): Point {
    const { isLeader, leader } = this.group;
    const master = leader ? { id: leader.id, host: leader.host, port: leader.metadata.port } : null;
    return { id: REPLICA_ID, isMaster: isLeader, master };
  }
}
