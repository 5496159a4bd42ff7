// Before anything of Nest's, which is the order that is hard on a CommonJS build.
import 'nestjs-zk-leader';
import { AppModule } from './app.module.js';
import { boot } from './boot.js';

void boot(AppModule);
