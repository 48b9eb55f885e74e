import { type Cuda, UnavailableError } from '@warpline/cuda-core';
import type { Driver, DriverFunctionName } from '@warpline/cuda-core/driver';
import { versionText } from '../report/report';
import { type Finding, findingFrom, type Findings, type FoundLibrary } from './diagnosis';

const OLDEST_DRIVER = 12_000;
const WSL_FOLDER = '/usr/lib/wsl/lib';
const WSL_DRIVER = `${WSL_FOLDER}/libcuda.so.1`;

/** What Warpline does without when the driver is too old, with the function and the version that bring it. */
const NEWER_FEATURES: readonly [feature: string, needs: DriverFunctionName, since: string][] = [
  ["Checking a cubin's parameters", 'cuFuncGetParamInfo', '12.4'],
  ['Making green contexts', 'cuGreenCtxStreamCreate', '12.5'],
];

/** What the examination may ask about the machine. */
export interface Host {
  readonly env: NodeJS.ProcessEnv;
  exists(path: string): boolean;
}

/** Looks at what can hide the right driver or its devices, which it can do with no driver at all. */
export function examineEnvironment({ env, exists }: Host, { problems, warnings }: Findings): void {
  if (env['CUDA_VISIBLE_DEVICES']?.trim() === '') {
    problems.push({
      code: 'DEVICES_HIDDEN',
      message: 'CUDA_VISIBLE_DEVICES is empty, which hides every GPU.',
      fix: 'Unset CUDA_VISIBLE_DEVICES, or list the devices to use in it.',
    });
  }
  const override = env['WARPLINE_LIBCUDA'];
  if (override && exists(WSL_DRIVER) && !override.startsWith('/usr/lib/wsl/')) {
    warnings.push({
      code: 'WSL_DRIVER_OVERRIDDEN',
      message: `WARPLINE_LIBCUDA names ${override}, but on WSL only the driver in ${WSL_FOLDER} reaches the GPU.`,
      fix: 'Unset WARPLINE_LIBCUDA, and remove any Linux driver package.',
    });
  }
}

export function describeDriver(driver: Driver): FoundLibrary {
  const version = new Int32Array(1);
  if (driver.has('cuDriverGetVersion')) driver.cuDriverGetVersion(version);
  return { path: driver.location, version: version[0] ? versionText(version[0]) : 'unknown' };
}

export function examineAge(
  { driver, driverVersion }: Cuda,
  { problems, warnings }: Findings,
): void {
  const found = `this one is for CUDA ${versionText(driverVersion)}.`;
  const fix = 'Upgrade the NVIDIA driver.';
  if (driverVersion < OLDEST_DRIVER) {
    const message = `Warpline needs a driver for CUDA ${versionText(OLDEST_DRIVER)} or later, and ${found}`;
    problems.push({ code: 'DRIVER_TOO_OLD', message, fix });
  }
  for (const [feature, name, since] of NEWER_FEATURES) {
    if (driver.has(name)) continue;
    const message = `${feature} needs ${name}, from a driver for CUDA ${since} or later, and ${found}`;
    warnings.push({ code: 'MISSING_FUNCTION', message, fix });
  }
}

/** Gives null when there is no driver or device, which is then a problem. */
export function unlessUnavailable<T>(work: () => T, { problems }: Findings): T | null {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof UnavailableError)) throw error;
    problems.push(findingFrom(error));
    return null;
  }
}

export const driverFailure = (message: string): Finding => ({
  code: 'DRIVER_FAILED',
  message,
  fix: 'Look at nvidia-smi and dmesg. Reboot if the driver was upgraded, and otherwise reinstall it.',
});
