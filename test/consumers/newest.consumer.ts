import { testMajor } from './support/every-major';
import { NEWEST } from './support/majors';

testMajor(NEWEST);
