import { join } from 'node:path';

export const onHardware = process.env.WARPLINE_TEST_BACKEND === 'cuda';

/** The real machine, or a simulated one with this many devices. */
export const testMachine = (devices = 1) =>
  onHardware ? ({ backend: 'cuda' } as const) : { simulator: { devices } };

/** A file of suites that misbehave in every way that the runner must survive. */
export const UNRULY = join(__dirname, 'unruly-suites.cjs');

export const BUILT = join(__dirname, '../../dist');
