import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync, readFileSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join } from 'node:path';

/** The root of the workspace. */
export const WORKSPACE = join(__dirname, '../../..');

const OLDEST_TARGET = 70;

/** A C++ function with no body, which no driver can load. NVRTC 12.0 leaves `__dp4a` so. */
const UNDEFINED_FUNCTION = /^\.extern \.func\b.*?\b(_Z\w+)$/m;

/** A `.cu` file, compiled. */
export interface CompiledSource {
  target: string;
  ptx: string;
  warnings: string;
}

/** The NVRTC that CI installs, or one that the environment names. */
export function findNvrtc(): string | undefined {
  const { WARPLINE_LIBNVRTC, CUDA_HOME, CONDA_PREFIX } = process.env;
  if (WARPLINE_LIBNVRTC) return WARPLINE_LIBNVRTC;
  return [join(WORKSPACE, '.toolchain'), CONDA_PREFIX, CUDA_HOME]
    .flatMap((prefix) => (prefix ? join(prefix, 'lib/libnvrtc.so.12') : []))
    .find((path) => existsSync(path));
}

function directive(source: string, name: string): string | undefined {
  return new RegExp(`^// @${name} (.*)$`, 'm').exec(source)?.[1].trim();
}

/** NVRTC 12.0, driven through a small C program because only cuda-core may use koffi. */
export class Compiler implements Disposable {
  readonly #library: string;
  readonly #folder: string;

  constructor(library = findNvrtc()) {
    if (!library || !existsSync(library)) {
      throw new Error(
        `NVRTC 12.0 was not found${library ? ` at ${library}` : ''}. Install conda-forge's cuda-nvrtc, ` +
          'cuda-cudart-dev and cuda-cccl 12.0, and set CONDA_PREFIX or WARPLINE_LIBNVRTC.',
      );
    }
    this.#library = realpathSync(library);
    this.#folder = mkdtempSync(join(tmpdir(), 'kernelgen-'));
    const program = join(__dirname, '../src/nvrtc-main.c');
    execFileSync(process.env['CC'] || 'cc', [program, '-ldl', '-o', join(this.#folder, 'nvrtc')]);
  }

  /** Compiles a file, for sm_70 unless it has a line such as `// @target sm_90`. */
  compile(path: string): CompiledSource {
    const source = readFileSync(path, 'utf8').replace(/^\uFEFF/, '');
    const target = directive(source, 'target') ?? `sm_${OLDEST_TARGET}`;
    if (!(Number(/^sm_(\d+)a?$/.exec(target)?.[1]) >= OLDEST_TARGET)) {
      throw new Error(`${path}: the target must be sm_${OLDEST_TARGET} or later, not "${target}"`);
    }
    const toolkit = dirname(dirname(this.#library));
    const options = [
      `--gpu-architecture=${target.replace('sm', 'compute')}`,
      '--std=c++17',
      '-I.',
      `-I${join(toolkit, 'include')}`,
      ...(directive(source, 'options')?.split(/\s+/) ?? []),
    ];
    // Running in the file's folder keeps its path out of `__FILE__`.
    const { status, stdout, stderr, error } = spawnSync(
      join(this.#folder, 'nvrtc'),
      [this.#library, basename(path), ...options],
      {
        input: source,
        cwd: dirname(path),
        env: { ...process.env, LD_LIBRARY_PATH: dirname(this.#library) },
        encoding: 'utf8',
        maxBuffer: 2 ** 28,
      },
    );
    if (status !== 0) throw new Error(`${path} did not compile:\n${stderr?.trim() || error}`);
    if (stdout.includes(toolkit)) {
      throw new Error(`${path}: the PTX names ${toolkit}, so it would differ on other machines`);
    }
    const missing = UNDEFINED_FUNCTION.exec(stdout)?.[1];
    if (missing) throw new Error(`${path} calls ${missing}, which is never defined`);
    const ptx = `${stdout.slice(stdout.indexOf('.version')).trimEnd()}\n`;
    return { target, ptx, warnings: stderr.trim() };
  }

  [Symbol.dispose](): void {
    rmSync(this.#folder, { recursive: true });
  }
}
