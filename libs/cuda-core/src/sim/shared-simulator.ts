import { deviceCountFromEnvironment, type SimulatorOptions } from './options';
import { type SimulatedDriver, simulatedDriver } from './simulated-driver';

let shared: SimulatedDriver | undefined;

/** The simulator that `WARPLINE_BACKEND=sim` selects. Each thread has one, made on first use. */
export function sharedSimulator(): SimulatedDriver {
  return shared ?? resetSharedSimulator();
}

/**
 * Replaces the shared simulator with a new one, and returns that. What was opened on the old one
 * stays on it. Unless `options` say otherwise, `WARPLINE_SIM_DEVICES` gives the number of devices.
 */
export function resetSharedSimulator(options: SimulatorOptions = {}): SimulatedDriver {
  const devices = options.devices ?? deviceCountFromEnvironment();
  return (shared = simulatedDriver({ ...options, devices }));
}
