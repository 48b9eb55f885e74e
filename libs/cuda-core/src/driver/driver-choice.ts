import { nativeDriver } from '../native/native-driver';
import { choose, invalid, checkOptions } from '../base/checks';
import type * as Simulator from '../sim';
import type { SimulatorOptions } from '../sim';
import type { Backend, Driver } from './seam';

/** Which driver to use. Options that are given together must agree. */
export interface DriverChoice {
  /** NVIDIA's driver or the shared simulator. Defaults to `WARPLINE_BACKEND`, or else to `cuda`. */
  backend?: Backend;
  /** Makes a new simulator of this machine, and uses that. */
  simulator?: SimulatorOptions;
  /** The driver to use, such as one from `simulatedDriver()`. */
  driver?: Driver;
}

// Required here, so that a program on a real GPU never loads the simulator.
// eslint-disable-next-line @typescript-eslint/no-require-imports
const loadSimulator = () => require('../sim') as typeof Simulator;

const backends: Record<Backend, () => Driver> = {
  cuda: nativeDriver,
  sim: () => loadSimulator().sharedSimulator(),
};

/** The backend that `openCuda` would use with these options. It loads nothing. */
export function resolveBackend(choice?: DriverChoice): Backend {
  const { backend, simulator, driver } = checkOptions(choice);
  if (driver != null && typeof driver.has !== 'function') {
    throw invalid('The driver', 'a Driver', driver);
  }
  if (driver && simulator) throw invalid('With a driver, simulator', 'left out', simulator);
  const implied = simulator ? 'sim' : driver?.backend;
  if (implied && backend !== undefined && backend !== implied) {
    throw invalid(`With this ${simulator ? 'simulator' : 'driver'}, the backend`, implied, backend);
  }
  const name = implied ?? backend ?? (process.env['WARPLINE_BACKEND'] || 'cuda');
  choose(backends, name, backend === undefined ? 'WARPLINE_BACKEND' : 'The backend');
  return name as Backend;
}

/**
 * The driver that `openCuda` would use with these options. `cuInit` is left to the caller.
 *
 * @throws `UnavailableError` when there is none, with every place that was tried.
 */
export function resolveDriver(choice: DriverChoice = {}): Driver {
  const backend = resolveBackend(choice);
  if (choice.simulator) return loadSimulator().simulatedDriver(choice.simulator);
  return choice.driver ?? backends[backend]();
}
