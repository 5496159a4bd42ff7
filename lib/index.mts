// There is one build, in CommonJS. Nest 12 is made of ES modules, and `require` cannot load an ES
// module that is still being imported. So Nest's packages are imported here first.
import '@nestjs/common';
import '@nestjs/core';
import '@nestjs/schedule';

export * from './index.js';
