import cluster from 'node:cluster';
import { adapter } from './adapter.js';
import { AppModule } from './app.module.js';
import { boot } from './boot.js';

if (cluster.isPrimary) {
  cluster.fork();
  cluster.fork();
} else {
  void boot(AppModule, adapter());
}
