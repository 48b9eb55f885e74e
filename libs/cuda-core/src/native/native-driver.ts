import { freemem } from 'node:os';
import type { DriverFunctions } from '../driver/generated/functions';
import { driverPrototypes } from '../driver/generated/prototypes';
import type { Driver } from '../driver/seam';
import { UnsupportedError } from '../base/errors';
import { growDescriptorTableInBackground } from './descriptor-table';
import { likelyCause } from './driver-diagnosis';
import { startInBackground } from './driver-start';
import { findLibrary, type LibraryInfo, versionText } from './library-search';
import { loadBlas, type NativeBlas } from './native-blas';
import { nativeNccl } from './native-nccl';
import { SharedLibrary } from './shared-library';

export { explainInitFailure } from './driver-diagnosis';

/** Never `libcuda.so`, which is often the toolkit's stub. */
export const DRIVER_CANDIDATES = [
  // On WSL a Linux driver package would hide this, the only one that works there.
  '/usr/lib/wsl/lib/libcuda.so.1',
  'libcuda.so.1',
  // Kubernetes device plugins and NixOS keep the driver off the loader's path.
  '/usr/local/nvidia/lib64/libcuda.so.1',
  '/run/opengl-driver/lib/libcuda.so.1',
];

let loadedDriver: Driver | undefined;
let driverLibrary: SharedLibrary;
let loadedBlas: NativeBlas | undefined;

/** The driver's CUDA version, which needs no `cuInit`. Zero if it will not say. */
function versionOf(driver: Driver): number {
  const version = new Int32Array(1);
  return driver.has('cuDriverGetVersion') && driver.cuDriverGetVersion(version) === 0
    ? version[0]
    : 0;
}

function openDriver(name: string): Driver {
  const library = (driverLibrary = new SharedLibrary(name, 'cuInit'));
  const missing = (feature: string, since: string): Error => {
    const version = versionOf(driver);
    const found = version ? `is for CUDA ${versionText(version)}` : 'lacks it';
    const message = `${feature} needs a driver for CUDA ${since} or later, and ${library.path} ${found}`;
    return new UnsupportedError(feature, message, since);
  };
  const driver: Driver = library.lazyTable<DriverFunctions, Omit<Driver, keyof DriverFunctions>>(
    driverPrototypes,
    missing,
    {
      backend: 'cuda',
      location: library.path,
      images: ['ptx', 'cubin', 'fatbin'],
      has: (name) =>
        Object.hasOwn(driverPrototypes, name) && library.has(driverPrototypes[name][0]),
      blas: () => (loadedBlas ??= loadBlas(versionOf(driver))).functions,
      // libuv reads this from MemAvailable.
      availableHostBytes: freemem,
      nccl: nativeNccl,
      startInBackground: (ordinal) => startInBackground(driver, driverEntry, ordinal),
      lastFailure: () => undefined,
    },
  );
  if (library.has('cuLaunchKernelEx')) shortenLaunches(driver, library);
  growDescriptorTableInBackground();
  return driver;
}

/** Where a function of the driver that has been loaded lies. */
export function driverEntry(name: keyof typeof driverPrototypes): number {
  return driverLibrary.addressOf(driverPrototypes[name][0]);
}

/** koffi takes an integer in half the time of a pointer, which could be any kind of memory. */
function shortenLaunches(driver: Driver, library: SharedLibrary): void {
  const byAddress = library.bind('cuLaunchKernelEx', 'handle handle handle handle');
  const general = driver.cuLaunchKernelEx;
  driver.cuLaunchKernelEx = (config, kernel, parameters, extra) =>
    typeof config === 'number' && typeof parameters === 'number' && extra === null
      ? byAddress(config, kernel, parameters, 0)
      : general(config, kernel, parameters, extra);
}

/**
 * The NVIDIA driver, loaded on the first call. `cuInit` is left to the caller. `WARPLINE_LIBCUDA`
 * names the file to load instead of searching.
 *
 * @throws `UnavailableError` when there is none, with every place that was tried.
 */
export function nativeDriver(): Driver {
  return (loadedDriver ??= findLibrary({
    title: 'The NVIDIA driver',
    code: 'NO_DRIVER',
    variable: 'WARPLINE_LIBCUDA',
    candidates: () => DRIVER_CANDIDATES,
    open: openDriver,
    advice: likelyCause,
  }));
}

/**
 * Says which cuBLAS a GPU would use. It works without a driver too.
 *
 * @throws `UnavailableError` when there is none, with every place that was tried.
 */
export function findBlas(): LibraryInfo {
  let driverVersion = 0;
  try {
    driverVersion = versionOf(nativeDriver());
  } catch {
    // With no driver to match, any version will do.
  }
  const { path, version } = loadedBlas ?? loadBlas(driverVersion);
  return { path, version };
}
