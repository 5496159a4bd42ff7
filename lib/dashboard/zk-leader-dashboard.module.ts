import { type DynamicModule, Module } from '@nestjs/common';
import { StatusModule } from '../status/status.module';
import { Actions } from './actions';
import { dashboardController } from './dashboard.controller';
import {
  DASHBOARD_SETTINGS,
  resolveDashboardSettings,
  type ZkLeaderDashboardOptions,
} from './dashboard.options';
import { PageFiles } from './page-files';
import { Searches } from './searches';
import { UpdateStreams } from './update-streams';

/**
 * A live page of the group: its master, its queue and its jobs.
 *
 * @example
 * ZkLeaderDashboardModule.forRoot({ path: 'admin/jobs', guard: AdminGuard, actions: true })
 */
@Module({})
export class ZkLeaderDashboardModule {
  static forRoot(options: ZkLeaderDashboardOptions): DynamicModule {
    const settings = resolveDashboardSettings(options);
    return {
      module: ZkLeaderDashboardModule,
      imports: [StatusModule, ...(settings.imports ?? [])],
      controllers: [dashboardController(settings)],
      providers: [
        { provide: DASHBOARD_SETTINGS, useValue: settings },
        PageFiles,
        Searches,
        UpdateStreams,
        Actions,
      ],
    };
  }
}
