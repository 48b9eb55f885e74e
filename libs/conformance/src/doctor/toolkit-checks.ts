import {
  compile,
  type Device,
  findNvrtc,
  UnavailableError,
  UnsupportedError,
} from '@warpline/cuda-core';
import { findBlas } from '@warpline/cuda-core/blas';
import { nativeNccl } from '@warpline/cuda-core/driver';
import { explain } from '../run/explain';
import { type Finding, findingFrom, type Findings, type FoundLibrary } from './diagnosis';

const SOURCE = 'extern "C" __global__ void probe(float *x) { *x += 1; }';

export const nvrtcFailure: Finding = {
  code: 'NVRTC_FAILED',
  message: 'NVRTC could not be tried.',
  fix: 'Reinstall NVRTC with libnvrtc-builtins in the same folder, or set WARPLINE_LIBNVRTC to another.',
};

export const cublasFailure: Finding = {
  code: 'NO_CUBLAS',
  message: 'cuBLAS could not be loaded.',
  fix: 'Reinstall cuBLAS, or set WARPLINE_LIBCUBLAS to another.',
};

export const ncclFailure: Finding = {
  code: 'NO_NCCL',
  message: 'NCCL could not be loaded.',
  fix: 'Reinstall NCCL, or set WARPLINE_LIBNCCL to another.',
};

/** A library that is optional is only a problem when its variable names a file that will not do. */
function findOptional(
  find: () => FoundLibrary,
  variable: string,
  findings: Findings,
): FoundLibrary | null {
  try {
    const { path, version } = find();
    return { path, version };
  } catch (error) {
    if (!(error instanceof UnavailableError)) throw error;
    findings[process.env[variable] ? 'problems' : 'warnings'].push(findingFrom(error));
    return null;
  }
}

export const examineCublas = (findings: Findings): FoundLibrary | null =>
  findOptional(findBlas, 'WARPLINE_LIBCUBLAS', findings);

/** With one device, a missing NCCL is not even worth a warning. */
export const examineNccl = (devices: number, findings: Findings): FoundLibrary | null =>
  findOptional(
    nativeNccl,
    'WARPLINE_LIBNCCL',
    devices > 1 ? findings : { ...findings, warnings: [] },
  );

/** Compiles for each kind of device and loads the result, or with no device just compiles. */
async function tryCompiling(devices: readonly Device[]): Promise<void> {
  const options = { cache: false };
  if (devices.length === 0) await compile(SOURCE, options);
  for (const device of new Map(devices.map((each) => [each.name, each])).values()) {
    await using context = device.primaryContext();
    await context.compile(SOURCE, options);
  }
}

const isNewer = (a: string, b: string) => a.localeCompare(b, 'en', { numeric: true }) > 0;

/** `devices` are those that work, under a driver of `driverVersion`. */
export async function examineNvrtc(
  devices: readonly Device[],
  driverVersion: string | undefined,
  findings: Findings,
): Promise<FoundLibrary | null> {
  const nvrtc = findOptional(() => findNvrtc(devices[0]), 'WARPLINE_LIBNVRTC', findings);
  if (!nvrtc) return null;
  const newer = devices.length > 0 && driverVersion && isNewer(nvrtc.version, driverVersion);
  const mismatch = {
    code: 'NVRTC_NEWER_THAN_DRIVER',
    fix: 'Upgrade the driver, or set WARPLINE_LIBNVRTC to an NVRTC that is no newer than it.',
  };
  const versions = `NVRTC ${nvrtc.version} is newer than the driver, which is for CUDA ${driverVersion}`;
  try {
    await tryCompiling(devices);
    const message = `${versions}. Warpline compiles to cubins, which load, but this NVRTC's PTX will not.`;
    if (newer) findings.warnings.push({ ...mismatch, message });
  } catch (error) {
    findings.problems.push(
      newer && error instanceof UnsupportedError
        ? { ...mismatch, message: `${versions}, and makes no code that it can load.` }
        : {
            ...nvrtcFailure,
            message: `${nvrtc.path} could not compile a small kernel. ${explain(error)}`,
          },
    );
  }
  return nvrtc;
}
