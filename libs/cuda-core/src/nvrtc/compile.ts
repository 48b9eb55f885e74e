import type { ImageKind } from '../driver/seam';
import { throwIfAborted, toOptions } from '../base/checks';
import { cacheKey } from './cache-key';
import { CompileError } from './compile-error';
import type { Job, Product } from './compiler-main';
import { runCompiler } from './compiler-pool';
import { cacheFolder, readEntry, writeEntry } from './disk-cache';
import { nvrtc } from './nvrtc-library';
import {
  type CompileOptions,
  type OfflineCompileOptions,
  type Program,
  toProgram,
} from './options';
import { offlineOutput, type Output } from './target';

/** Compiled device code. */
export interface Compilation {
  /** What to load: PTX as text, or a cubin as bytes. */
  readonly image: string | Uint8Array;
  /** Which of the two `image` is. */
  readonly kind: ImageKind;
  /** The architecture that it is for, such as `sm_90`. */
  readonly arch: string;
  /** The PTX, also when `image` is a cubin. */
  readonly ptx: string;
  /** The compiler's warnings. */
  readonly log: string;
  /** The name in the image of each of the `nameExpressions`. */
  readonly names: ReadonlyMap<string, string>;
  /** Whether it came from the disk cache. */
  readonly cached: boolean;
}

/** C++'s standard headers have no extension. */
const STANDARD_HEADER = /^([a-z_]+|(std\w+|assert|float|inttypes|limits|math|string)\.h)$/;

function missingHeadersNote(log: string): string {
  const header = /(?:cannot|could not) open source file "(.*?)"/.exec(log)?.[1];
  if (header === undefined) return '';
  if (STANDARD_HEADER.test(header)) {
    return '\nNVRTC has no standard headers. printf, assert and the maths functions are built in; for the rest, include <cuda/std/cstdint> and its like.';
  }
  return nvrtc().includePaths.length === 0
    ? "\nThe toolkit's headers were not found. Install them (conda-forge's cuda-cudart-dev and cuda-cccl), or set CUDA_HOME."
    : '';
}

/** NVRTC applies a register cap only when it assembles, so PTX has to carry it as a directive. */
function withRegisterCap(ptx: string, flags: readonly string[]): string {
  const cap = flags.flatMap((flag) => /^--?maxrregcount=(\d+)$/.exec(flag)?.[1] ?? []).pop();
  if (!cap) return ptx;
  return ptx.replace(/^(?:\.\w+ )*\.entry [^{;]*(?=\{)/gm, (header) =>
    /\.(maxntid|maxnreg)\b/.test(header) ? header : `${header}.maxnreg ${cap}\n`,
  );
}

async function build(job: Job, signal: AbortSignal | undefined): Promise<Product> {
  const { failure, product } = await runCompiler(job, signal);
  if (failure) {
    const summary = `${job.fileName} did not compile (${failure})`;
    const error = new CompileError('COMPILE_FAILED', summary, product.log);
    error.message += missingHeadersNote(product.log);
    throw error;
  }
  return { ...product, ptx: withRegisterCap(product.ptx, job.flags) };
}

async function buildOrReuse(job: Job, { cache, signal }: CompileOptions) {
  const folder = cacheFolder(cache);
  const key = folder && (await cacheKey(job));
  const stored = key && (await readEntry<Product>(folder, key));
  if (stored) return { product: stored, cached: true };
  const product = await build(job, signal);
  // A header that changed while the compiler ran would put new code under the old key.
  if (key && key === (await cacheKey(job))) await writeEntry(folder, key, product);
  return { product, cached: false };
}

/** @internal */
export async function compileProgram(
  program: Program,
  { kind, arch }: Output,
  options: CompileOptions,
): Promise<Compilation> {
  throwIfAborted(options.signal);
  const { path, builtins, includePaths } = nvrtc();
  const job: Job = {
    ...program,
    flags: [
      `--gpu-architecture=${kind === 'ptx' ? arch.replace('sm', 'compute') : arch}`,
      ...program.flags,
      ...includePaths.map((folder) => `-I${folder}`),
    ],
    wantsCubin: kind === 'cubin',
    libraries: builtins ? [builtins, path] : [path],
    cwd: process.cwd(),
  };
  const { product, cached } = await buildOrReuse(job, options);
  throwIfAborted(options.signal);
  const { ptx, cubin, log, loweredNames } = product;
  const image = kind === 'ptx' ? ptx : new Uint8Array(Buffer.from(cubin, 'base64'));
  const names = new Map(job.nameExpressions.map((expression, i) => [expression, loweredNames[i]]));
  return { image, kind, arch, ptx, log, names, cached };
}

/**
 * Compiles CUDA C++ with NVRTC, off the event loop. It needs no driver and no GPU.
 *
 * @example
 * ```ts
 * const { ptx } = await compile('extern "C" __global__ void fill(int *p) { *p = VALUE; }', {
 *   defines: { VALUE: 7 },
 * });
 * ```
 *
 * @throws {@link CompileError} with the file and line of the first error, and the whole log.
 */
export async function compile(
  source: string,
  options: OfflineCompileOptions = {},
): Promise<Compilation> {
  const program = toProgram(source, toOptions(options));
  return compileProgram(program, offlineOutput(nvrtc(), options), options);
}
