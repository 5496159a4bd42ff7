import '../index.mjs';
import '@nestjs/terminus';

export * from './index.js';
