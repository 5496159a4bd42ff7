import { Module } from '@nestjs/common';
import { SETTINGS } from '../nest/tokens';
import type { Settings } from '../options';
import { Replica } from '../replica';
import { messageOf } from '../support/errors';
import { printable } from '../support/text';
import type { NamedGroup } from './group-status';
import { StatusFeed } from './status-feed';

/** The group as this app reaches it. */
export class LocalGroup {
  readonly access: NamedGroup;
  readonly feed: StatusFeed;

  constructor(
    readonly replica: Replica,
    readonly settings: Settings,
  ) {
    const { access, log } = replica;
    this.access = { name: settings.name, ...access };
    this.feed = new StatusFeed(this.access, (error) =>
      log.error(`The status could not be shown: ${printable(messageOf(error))}`),
    );
  }
}

function localGroup(replica?: Replica, settings?: Settings): LocalGroup {
  if (replica && settings) return new LocalGroup(replica, settings);
  throw new Error(
    'The status page, health checks and metrics of nestjs-zk-leader need ZkLeaderModule.forRoot() in the same app.',
  );
}

/** One feed for the page, the health checks and the metrics of an app. */
@Module({
  providers: [
    {
      provide: LocalGroup,
      inject: [Replica, SETTINGS].map((token) => ({ token, optional: true })),
      useFactory: localGroup,
    },
  ],
  exports: [LocalGroup],
})
export class StatusModule {}
