import { describeGiven } from '../../native/testing/prerequisites';
import { chooseNvrtc } from '../nvrtc-library';

function missingNvrtc(): string | undefined {
  try {
    return chooseNvrtc().includePaths.length > 0 ? undefined : "the CUDA toolkit's headers";
  } catch {
    return 'NVRTC';
  }
}

function missingPackage(name: string): string | undefined {
  try {
    require.resolve(name);
    return undefined;
  } catch {
    return name;
  }
}

/** A suite that uses the real NVRTC, and perhaps packages that the GPU bundle leaves out. */
export function describeWithNvrtc(title: string, body: () => void, ...packages: string[]): void {
  describeGiven(missingNvrtc() ?? packages.find(missingPackage), title, body);
}

/** A kernel that stores the value of an expression. */
export function storing(expression: string | number): string {
  return `extern "C" __global__ void store(int *p) { *p = ${expression}; }\n`;
}

/** The constant that such a kernel's PTX stores. */
export function storedBy({ ptx }: { ptx: string }): number {
  return Number(/mov\.[ub]32\s+%r\d+, (\d+);/.exec(ptx)?.[1]);
}
