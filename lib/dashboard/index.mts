import '../index.mjs';

export * from './index.js';
