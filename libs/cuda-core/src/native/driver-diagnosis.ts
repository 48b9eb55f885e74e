import { existsSync } from 'node:fs';
import { release } from 'node:os';
import { CUresult } from '../driver/generated/enums';
import { resultName } from '../driver/result-names';
import type { Driver } from '../driver/seam';
import { UnavailableError } from '../base/errors';
import { libc } from './libc';

/** What the diagnosis may ask about the machine. */
export interface Machine {
  platform: string;
  kernelRelease: string;
  exists(path: string): boolean;
  /** A variable as native code sees it, which in a worker is not `process.env`. */
  variable(name: string): string | null;
}

function thisMachine(): Machine {
  return {
    platform: process.platform,
    kernelRelease: release(),
    exists: existsSync,
    variable: (name) => libc().getenv(name),
  };
}

/** The likely reason why a machine shows no driver or no GPU, and the fix. */
export function likelyCause(machine = thisMachine()): string {
  if (machine.platform !== 'linux') return 'Warpline uses GPUs on Linux and WSL 2 only.';
  const inContainer = ['/.dockerenv', '/run/.containerenv', '/run/secrets/kubernetes.io'].some(
    (path) => machine.exists(path),
  );
  const hasDevice = machine.exists('/dev/nvidiactl') || machine.exists('/dev/dxg');
  if (inContainer && !hasDevice) {
    return 'This container was probably started without a GPU: start it with one (docker run --gpus all).';
  }
  if (inContainer) {
    return 'This container may lack the compute libraries: start it with NVIDIA_DRIVER_CAPABILITIES=compute,utility.';
  }
  if (/microsoft/i.test(machine.kernelRelease)) {
    return 'On WSL, install the NVIDIA driver in Windows, and no Linux driver package.';
  }
  return hasDevice
    ? "The kernel module is loaded, so check the driver's library package and the permissions of /dev/nvidia*."
    : 'This machine probably has no NVIDIA GPU, or no driver for it: see whether nvidia-smi works.';
}

function explainNoDevice(machine: Machine): string {
  const visible = machine.variable('CUDA_VISIBLE_DEVICES');
  if (visible === null) return likelyCause(machine);
  return visible.trim() === ''
    ? 'CUDA_VISIBLE_DEVICES is empty, which hides every GPU: unset it.'
    : `CUDA_VISIBLE_DEVICES is ${JSON.stringify(visible)}, which may name no GPU: correct it or unset it.`;
}

function explain(location: string, result: number, machine: Machine): string {
  switch (result) {
    case CUresult.CUDA_ERROR_STUB_LIBRARY:
      return `${location} is the toolkit's stub, which is only for linking. Take it off the library path, or set WARPLINE_LIBCUDA to the real driver.`;
    case CUresult.CUDA_ERROR_NO_DEVICE:
    case CUresult.CUDA_ERROR_INVALID_DEVICE:
      return explainNoDevice(machine);
    case CUresult.CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
      return `${location} does not match the kernel module. Reboot if the driver was upgraded; otherwise take that copy off the library path.`;
    case CUresult.CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
      return `${location} is a forward-compatibility driver, which this GPU does not support. Remove the cuda-compat package, or upgrade the host's driver.`;
    case CUresult.CUDA_ERROR_SYSTEM_NOT_READY:
      return 'A service that the GPUs need is not running. With NVSwitch, start nvidia-fabricmanager.';
    case CUresult.CUDA_ERROR_UNKNOWN:
      return `${location} could not reach the GPU. Check that nvidia-smi works and that the nvidia_uvm module is loaded.`;
    default:
      return `The driver is ${location}. Check that nvidia-smi works.`;
  }
}

/** The error for a failed `cuInit`, with the likely cause and the fix. */
export function explainInitFailure(
  driver: Pick<Driver, 'backend' | 'location'>,
  result: number,
  machine = thisMachine(),
): UnavailableError {
  const noDevice =
    result === CUresult.CUDA_ERROR_NO_DEVICE || result === CUresult.CUDA_ERROR_INVALID_DEVICE;
  const reason = `cuInit failed: ${resultName(result)}`;
  const cause =
    driver.backend === 'cuda'
      ? explain(driver.location, result, machine)
      : `The driver is ${driver.location}.`;
  return new UnavailableError(noDevice ? 'NO_DEVICE' : 'NO_DRIVER', `${reason}. ${cause}`, [
    { path: driver.location, reason },
  ]);
}
