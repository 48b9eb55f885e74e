import type { Backend } from '@warpline/cuda-core';
import { type Driver, nativeDriver } from '@warpline/cuda-core/driver';
import type * as Simulator from '@warpline/cuda-core/sim';
import { demand } from '../case/suite';

/** Which driver to look at. */
export interface BackendOptions {
  /** The default is `sim` when `simulator` is given, else `WARPLINE_BACKEND`, else `cuda`. */
  readonly backend?: Backend;
  /** What the simulated machine is like: its devices, its defects and so on. */
  readonly simulator?: Simulator.SimulatorOptions;
}

/** The backend that the options mean. */
export function backendOf({ backend, simulator }: BackendOptions): Backend {
  const name = backend ?? (simulator ? 'sim' : process.env['WARPLINE_BACKEND'] || 'cuda');
  demand(name === 'sim' || name === 'cuda', 'The backend', 'cuda or sim', name);
  demand(!simulator || name === 'sim', 'With simulator options, the backend', 'sim', name);
  return name as Backend;
}

/** The driver that the options mean, not yet initialised. */
export function driverOf(options: BackendOptions): Driver {
  if (backendOf(options) === 'cuda') return nativeDriver();
  // Required here, so that a run on a real GPU never loads the simulator.
  // eslint-disable-next-line @typescript-eslint/no-require-imports
  const sim = require('@warpline/cuda-core/sim') as typeof Simulator;
  return options.simulator ? sim.simulatedDriver(options.simulator) : sim.sharedSimulator();
}
