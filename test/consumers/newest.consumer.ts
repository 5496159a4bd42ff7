import { testMajor } from './support/every-major';
import { NEST_12 } from './support/majors';

testMajor(NEST_12);
