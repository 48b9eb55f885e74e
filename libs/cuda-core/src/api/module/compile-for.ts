import type { Device } from '../device';
import { DEBUG_FLAG } from '../../nvrtc/cache-key';
import { type Compilation, compileProgram } from '../../nvrtc/compile';
import { chooseNvrtc, type NvrtcInfo } from '../../nvrtc/nvrtc-library';
import { type CompileOptions, type Source, toProgram } from '../../nvrtc/options';
import { deviceOutput, type DeviceTarget } from '../../nvrtc/target';

/** @internal Devices of different architectures have in common only PTX for the oldest. */
export function commonTarget(devices: readonly Device[]): DeviceTarget {
  const { driver, runtime } = devices[0].state;
  const capabilities = devices
    .map((device) => device.computeCapability)
    .sort((a, b) => a.major - b.major || a.minor - b.minor);
  const [oldest] = capabilities;
  const alike = capabilities.every(({ major }) => major === oldest.major);
  return {
    computeCapability: oldest,
    images: alike ? driver.images : ['ptx'],
    driverVersion: runtime.getInt('cuDriverGetVersion'),
    takesNewerPtx: driver.takesNewerPtx,
  };
}

/** @internal Compiles to what a target can load: a cubin where possible, and otherwise PTX. */
export async function compileFor(
  target: DeviceTarget,
  source: Source,
  options: CompileOptions = {},
): Promise<Compilation> {
  const program = toProgram(source, options);
  // It costs no speed, and lets profilers and the simulator name the lines of the source.
  if (!program.flags.some((flag) => DEBUG_FLAG.test(flag))) program.flags.push('-lineinfo');
  return compileProgram(program, (nvrtc) => deviceOutput(nvrtc, target, options.arch), options);
}

/**
 * Says which NVRTC compiles for a device: the first that suits it and its driver. With no device it is
 * the first that is found, and needs no driver.
 *
 * @throws `UnavailableError` when there is none, with every place that was tried.
 */
export function findNvrtc(device?: Device): NvrtcInfo {
  const target = device && commonTarget([device]);
  const found = chooseNvrtc(target && ((nvrtc) => deviceOutput(nvrtc, target)));
  return {
    path: found.path,
    version: `${found.major}.${found.minor}`,
    architectures: found.architectures.map((number) => `sm_${number}`),
    includePaths: [...found.includePaths],
  };
}
