import type { ImageKind } from '../driver/seam';
import { ArgumentError, UnsupportedError } from '../base/errors';
import { versionText } from '../native/library-search';
import type { Nvrtc } from './nvrtc-library';
import { type OfflineCompileOptions, parseArch } from './options';

/** The oldest architecture that Warpline supports. */
const BASELINE = 70;

/** What will run the code. */
export interface DeviceTarget {
  computeCapability: { major: number; minor: number };
  images: readonly ImageKind[];
  /** As `cuDriverGetVersion` gives it, such as 12040. */
  driverVersion: number;
}

/** What to ask of NVRTC. */
export interface Output {
  kind: 'ptx' | 'cubin';
  /** As in `sm_90a`. */
  arch: string;
}

type Compiler = Pick<Nvrtc, 'major' | 'minor' | 'architectures'>;

function unknownArch({ major, minor, architectures }: Compiler, arch: string): UnsupportedError {
  const known = architectures.map((number) => `sm_${number}`).join(', ');
  return new UnsupportedError(
    arch,
    `NVRTC ${major}.${minor} cannot compile for ${arch}, only for ${known}`,
  );
}

function knownArch(compiler: Compiler, arch: string): string {
  const { number, suffix } = parseArch(arch);
  if (!compiler.architectures.includes(number)) throw unknownArch(compiler, arch);
  return `sm_${number}${suffix}`;
}

/** The output when there is no device: by default, the PTX that the most GPUs can run. */
export function offlineOutput(compiler: Compiler, options: OfflineCompileOptions): Output {
  const { kind = 'ptx', arch } = options;
  if (kind === 'cubin' && !arch?.startsWith('sm_')) {
    const message = 'A cubin runs on one architecture, so it needs an arch such as sm_90';
    throw new ArgumentError('INVALID_ARGUMENT', message, arch);
  }
  const oldest = compiler.architectures.find((number) => number >= BASELINE) ?? BASELINE;
  return { kind, arch: knownArch(compiler, arch ?? `sm_${oldest}`) };
}

/**
 * The output that a device can load. A cubin runs on later devices of its own major architecture,
 * under any driver of its own major release or a later one. PTX runs on all later devices, but
 * needs a driver at least as new as its compiler.
 */
export function deviceOutput(compiler: Compiler, target: DeviceTarget, wanted?: string): Output {
  const { computeCapability, images, driverVersion } = target;
  const device = computeCapability.major * 10 + computeCapability.minor;
  const best = compiler.architectures.findLast((number) => number <= device) ?? device;
  const arch = knownArch(compiler, wanted ?? `sm_${best}`);
  const { number, suffix } = parseArch(arch);
  const sameFamily = Math.floor(number / 10) === computeCapability.major;
  if (number > device || (suffix === 'a' && number !== device) || (suffix && !sameFamily)) {
    throw new UnsupportedError(arch, `Code for ${arch} cannot run on this device, an sm_${device}`);
  }

  const takesCubin = images.includes('cubin') && !wanted?.startsWith('compute_');
  if (takesCubin && sameFamily && compiler.major * 1000 <= driverVersion) {
    return { kind: 'cubin', arch };
  }
  if (compiler.major * 1000 + compiler.minor * 10 <= driverVersion) return { kind: 'ptx', arch };
  const version = `${compiler.major}.${compiler.minor}`;
  throw new UnsupportedError(
    'compile',
    `NVRTC ${version} makes no code for sm_${device} that a driver for CUDA ${versionText(driverVersion)} ` +
      'can load. Upgrade the driver, or set WARPLINE_LIBNVRTC to an NVRTC that is no newer than it.',
    version,
  );
}
