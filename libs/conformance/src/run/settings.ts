import type { Backend } from '@warpline/cuda-core';
import { demand } from '../case/suite';
import { backendOf, type BackendOptions } from './backend';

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
  const { simulator, devices, seed = 1, timeout = 30 } = options;
  demand(isCount(seed), 'The seed', 'a whole number', seed);
  const isTimeout = typeof timeout === 'number' && timeout > 0 && timeout <= DAY_SECONDS;
  demand(isTimeout, 'The timeout', `more than 0 seconds and at most ${DAY_SECONDS}`, timeout);
  if (devices !== undefined) {
    const areOrdinals = Array.isArray(devices) && devices.length > 0 && devices.every(isCount);
    const valid = areOrdinals && new Set(devices).size === devices.length;
    demand(valid, 'The devices', 'a list of different ordinals', devices);
  }
  return { backend: backendOf(options), simulator, devices, seed, timeout };
}
