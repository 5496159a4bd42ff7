// There is one build, in CommonJS. Nest 12 is made of ES modules, and `require` cannot load one
// that is still being imported, so they are imported here first.
import '@nestjs/common';
import '@nestjs/core';
import '@nestjs/schedule';

export * from './index.js';
