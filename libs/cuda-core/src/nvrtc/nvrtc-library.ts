import {
  companionOf,
  findLibrary,
  type LibraryInfo,
  toolkitCandidates,
} from '../native/library-search';
import { SharedLibrary } from '../native/shared-library';
import { includeFolders } from '../native/toolkit-folders';

/** The NVRTC that compiles. */
export interface NvrtcInfo extends LibraryInfo {
  /** What it can compile for, oldest first, as in `sm_90`. */
  readonly architectures: readonly string[];
  /** The folders of the toolkit's headers, such as `cuda_fp16.h`. Empty if none were found. */
  readonly includePaths: readonly string[];
}

/** @internal */
export interface Nvrtc {
  path: string;
  /** The library of built-in headers, where it lies beside NVRTC. */
  builtins: string | undefined;
  major: number;
  minor: number;
  /** As numbers, such as 90, ascending. */
  architectures: readonly number[];
  includePaths: readonly string[];
}

const opened = new Map<string, Nvrtc>();
let first: Nvrtc | undefined;

function open(name: string): Nvrtc {
  const library = new SharedLibrary(name, 'nvrtcVersion');
  const [major, minor, count] = [new Int32Array(1), new Int32Array(1), new Int32Array(1)];
  library.bind('nvrtcVersion', 'ptr ptr')(major, minor);
  library.bind('nvrtcGetNumSupportedArchs', 'ptr')(count);
  if (count[0] === 0) throw new Error('it is a stub, which is only for linking');
  const architectures = new Int32Array(count[0]);
  library.bind('nvrtcGetSupportedArchs', 'ptr')(architectures);
  return {
    path: library.path,
    builtins: companionOf(library.path, `libnvrtc-builtins.so.${major[0]}.${minor[0]}`),
    major: major[0],
    minor: minor[0],
    architectures: [...architectures.sort()],
    includePaths: includeFolders(library.path, major[0] * 1000 + minor[0] * 10),
  };
}

function search(check?: (compiler: Nvrtc) => unknown): Nvrtc {
  return findLibrary({
    title: 'NVRTC',
    code: 'NO_NVRTC',
    variable: 'WARPLINE_LIBNVRTC',
    candidates: () => toolkitCandidates('libnvrtc'),
    open(name) {
      const compiler = opened.get(name) ?? open(name);
      opened.set(name, compiler);
      check?.(compiler);
      return compiler;
    },
    advice: () =>
      "Install the CUDA toolkit, conda-forge's cuda-nvrtc or pip's nvidia-cuda-nvrtc, and set " +
      'CUDA_HOME or activate its environment. WARPLINE_LIBNVRTC names the file directly.',
  });
}

/**
 * The first NVRTC for which `check` does not throw. If there is none, it gives the very first, so that
 * the caller can say what is wrong with it.
 * @internal
 */
export function chooseNvrtc(check?: (compiler: Nvrtc) => unknown): Nvrtc {
  first ??= search();
  try {
    check?.(first);
    return first;
  } catch {
    try {
      return search(check);
    } catch {
      return first;
    }
  }
}
