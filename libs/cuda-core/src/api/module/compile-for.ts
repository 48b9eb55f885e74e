import type { Device } from '../device';
import { type Compilation, compileProgram } from '../../nvrtc/compile';
import { nvrtc } from '../../nvrtc/nvrtc-library';
import { type CompileOptions, toProgram } from '../../nvrtc/options';
import { deviceOutput, type DeviceTarget } from '../../nvrtc/target';

/** Devices of different architectures have in common only PTX for the oldest. */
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
  };
}

/** Compiles to what a target can load: a cubin where possible, and otherwise PTX. */
export async function compileFor(
  target: DeviceTarget,
  source: string,
  options: CompileOptions = {},
): Promise<Compilation> {
  const program = toProgram(source, options);
  return compileProgram(program, deviceOutput(nvrtc(), target, options.arch), options);
}
