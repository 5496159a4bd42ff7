import { adapter } from './adapter.js';
import { AppModule } from './app.module.js';
import { boot } from './boot.js';

void boot(AppModule, adapter());
