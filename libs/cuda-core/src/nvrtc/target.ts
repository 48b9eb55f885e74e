import type { ImageKind } from '../driver/seam';
import { ArgumentError, UnsupportedError } from '../base/errors';
import { versionText } from '../native/library-search';
import type { Nvrtc } from './nvrtc-library';
import { type OfflineCompileOptions, parseArch } from './options';

/** The oldest architecture that Warpline supports. */
const BASELINE = 70;

/** Tegra parts, whose cubins run on no other device. */
const TEGRA = [72, 87, 101, 110];

/** What will run the code. */
export interface DeviceTarget {
  computeCapability: { major: number; minor: number };
  images: readonly ImageKind[];
  /** As `cuDriverGetVersion` gives it, such as 12040. */
  driverVersion: number;
  /** Whether it loads PTX from a compiler newer than itself. */
  takesNewerPtx?: boolean;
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

/** Whether PTX for an architecture runs on a device. `sm_90a` is for one device, `sm_100f` for a family. */
export function runsOn(arch: string, { major, minor }: DeviceTarget['computeCapability']): boolean {
  const { number, suffix } = parseArch(arch);
  const device = major * 10 + minor;
  if (suffix === '' || number >= device) return number <= device;
  return suffix === 'f' && Math.floor(number / 10) === major && !TEGRA.includes(number);
}

/**
 * The output that a device can load. A cubin runs on later devices of its own major architecture,
 * under any driver of its own major release or a later one. PTX runs on all later devices, but
 * needs a driver at least as new as its compiler.
 */
export function deviceOutput(compiler: Compiler, target: DeviceTarget, wanted?: string): Output {
  const { computeCapability, images, driverVersion } = target;
  const device = computeCapability.major * 10 + computeCapability.minor;
  const isNative = (number: number) => number === device || !TEGRA.includes(number);
  const best =
    compiler.architectures.findLast((number) => number <= device && isNative(number)) ?? device;
  const arch = knownArch(compiler, wanted ?? `sm_${best}`);
  const { number } = parseArch(arch);
  const sameFamily = Math.floor(number / 10) === computeCapability.major && isNative(number);
  if (!runsOn(arch, computeCapability)) {
    throw new UnsupportedError(arch, `Code for ${arch} cannot run on this device, an sm_${device}`);
  }

  const takesCubin = images.includes('cubin') && !wanted?.startsWith('compute_');
  if (takesCubin && sameFamily && compiler.major * 1000 <= driverVersion) {
    return { kind: 'cubin', arch };
  }
  if (target.takesNewerPtx || compiler.major * 1000 + compiler.minor * 10 <= driverVersion) {
    return { kind: 'ptx', arch };
  }
  const version = `${compiler.major}.${compiler.minor}`;
  throw new UnsupportedError(
    'compile',
    `NVRTC ${version} makes no code for sm_${device} that a driver for CUDA ${versionText(driverVersion)} ` +
      'can load. Upgrade the driver, or set WARPLINE_LIBNVRTC to an NVRTC that is no newer than it.',
    version,
  );
}
