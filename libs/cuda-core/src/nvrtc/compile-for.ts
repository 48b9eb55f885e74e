import { type Compilation, compileProgram } from './compile';
import { nvrtc } from './nvrtc-library';
import { type CompileOptions, toProgram } from './options';
import { deviceOutput, type DeviceTarget } from './target';

/** Compiles to what a device can load: a cubin where possible, and otherwise PTX. */
export async function compileFor(
  target: DeviceTarget,
  source: string,
  options: CompileOptions = {},
): Promise<Compilation> {
  const program = toProgram(source, options);
  return compileProgram(program, deviceOutput(nvrtc(), target, options.arch), options);
}
