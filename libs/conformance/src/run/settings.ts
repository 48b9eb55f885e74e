import type { Backend } from '@warpline/cuda-core';
import { resolveBackend } from '@warpline/cuda-core/driver';
import type { SimulatorOptions } from '@warpline/cuda-core/sim';
import { demand } from '../case/suite';

/** Which driver to look at. */
export interface BackendOptions {
  /** The default is `sim` when `simulator` is given, else `WARPLINE_BACKEND`, else `cuda`. */
  readonly backend?: Backend;
  /** What the simulated machine is like: its devices, its defects and so on. */
  readonly simulator?: SimulatorOptions;
}

/** Where and how cases run. */
export interface CaseOptions extends BackendOptions {
  /** The ordinals of the devices to test. The default is all of them. */
  readonly devices?: readonly number[];
  /** Decides every random input. The default is 1. */
  readonly seed?: number;
  /** The seconds that one case may take. The default is 30, and the most is a day. */
  readonly timeout?: number;
}

/** Options that have been checked. They are plain JSON, for the child processes. */
export interface Settings extends CaseOptions {
  readonly backend: Backend;
  readonly seed: number;
  readonly timeout: number;
}

const DAY_SECONDS = 86_400;

export const isCount = (value: unknown): boolean =>
  Number.isSafeInteger(value) && (value as number) >= 0;

export function settingsOf(options: CaseOptions): Settings {
  const { backend, simulator, devices, seed = 1, timeout = 30 } = options;
  demand(isCount(seed), 'The seed', 'a whole number', seed);
  const isTimeout = typeof timeout === 'number' && timeout > 0 && timeout <= DAY_SECONDS;
  demand(isTimeout, 'The timeout', `more than 0 seconds and at most ${DAY_SECONDS}`, timeout);
  if (devices !== undefined) {
    const areOrdinals = Array.isArray(devices) && devices.length > 0 && devices.every(isCount);
    const valid = areOrdinals && new Set(devices).size === devices.length;
    demand(valid, 'The devices', 'a list of different ordinals', devices);
  }
  return { backend: resolveBackend({ backend, simulator }), simulator, devices, seed, timeout };
}
