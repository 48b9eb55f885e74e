import type { ImageKind } from '../driver/seam';
import { throwIfAborted, checkOptions } from '../base/checks';
import { cacheKey } from './cache-key';
import { CompileError } from './compile-error';
import type { Job, Product } from './compiler-main';
import { runCompiler } from './compiler-pool';
import { entriesIn } from './describe-kernels';
import { cacheFolder, readEntry, writeEntry } from './disk-cache';
import { withoutComments } from './includes';
import type { KernelDescriptions } from './kernel-description';
import { kernelsOf } from './kernel-types';
import { chooseNvrtc, type Nvrtc } from './nvrtc-library';
import {
  type CompileOptions,
  type OfflineCompileOptions,
  type Program,
  type Source,
  toProgram,
} from './options';
import { missingHeader, repaired } from './repairs';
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
  /** Its kernels' C++ types. Those that cannot be told, as when the source refuses `-G`, are left out. */
  readonly kernels: KernelDescriptions;
  /** Whether it came from the disk cache. */
  readonly cached: boolean;
}

type Built = Product & Pick<Compilation, 'kernels'>;

/** An attribute such as `__launch_bounds__(MIN(N, 256))`, which may come before a kernel's name. */
const ATTRIBUTE = /\b__\w+__\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\)){0,500}\)/g;
const KERNEL_TEMPLATE = /\btemplate\s*<[^;{}]{1,2000}?\b__global__\b[^;{}(#]{0,500}?\b(\w+)\s*\(/g;

function missingHeaderNote(log: string, { includePaths }: Nvrtc): string {
  const header = missingHeader(log);
  if (header === undefined) return '';
  // C++'s standard headers have no extension.
  if (/^[a-z_]+$/.test(header)) {
    return `\nNVRTC has no C++ standard library. The toolkit has part of one: try <cuda/std/${header}>.`;
  }
  return includePaths.length === 0 || header.startsWith('crt/')
    ? "\nThe toolkit's headers were not found. Install them (conda-forge's cuda-cudart-dev, cuda-cccl and cuda-crt), or set CUDA_HOME."
    : '';
}

/** A template makes no code until it is instantiated, and NVRTC does not say so. */
function unusedTemplates({ source, fileName }: Job, ptx: string): string[] {
  const symbols = entriesIn(ptx).join();
  const code = withoutComments(source).replace(ATTRIBUTE, ' ');
  const names = [...code.matchAll(KERNEL_TEMPLATE)].map(([, name]) => name);
  return [...new Set(names)]
    .filter((name) => !symbols.includes(`${name.length}${name}I`))
    .map(
      (name) =>
        `${fileName}: warning: kernel template ${name} is left out, since no instance of it, such as ${name}<float>, was asked for`,
    );
}

/** NVRTC applies a register cap only when it assembles, so PTX has to carry it as a directive. */
function withRegisterCap(ptx: string, flags: readonly string[]): string {
  const cap = flags.flatMap((flag) => /^--?maxrregcount=(\d+)$/.exec(flag)?.[1] ?? []).pop();
  if (!cap) return ptx;
  return ptx.replace(/^(?:\.\w+ )*\.entry [^{;]*(?=\{)/gm, (header) =>
    /\.(maxntid|maxnreg)\b/.test(header) ? header : `${header}.maxnreg ${cap}\n`,
  );
}

/** The driver takes only ASCII, and NVRTC copies comments from `asm`. File names are escaped on loading. */
function withAsciiComments(ptx: string): string {
  return ptx.replace(/(^[ \t]*\.file\b.*)|[^\0-\x7f]/gm, (_, file?: string) => file ?? '?');
}

async function build(job: Job, compiler: Nvrtc, signal?: AbortSignal): Promise<Built> {
  const { failure, product } = await runCompiler(job, signal);
  if (!failure) {
    return {
      ...product,
      ptx: withRegisterCap(product.ptx, job.flags),
      log: [product.log, ...unusedTemplates(job, product.ptx)].join('\n').trim(),
      kernels: await kernelsOf(job, product, signal),
    };
  }
  const retry = repaired(job, product.log);
  if (retry) return build(retry, compiler, signal);
  const summary = `${job.fileName} did not compile (${failure})`;
  const error = new CompileError('COMPILE_FAILED', summary, product.log);
  error.message += missingHeaderNote(product.log, compiler);
  throw error;
}

async function buildOrReuse(job: Job, compiler: Nvrtc, { cache, signal }: CompileOptions) {
  const folder = cacheFolder(cache);
  const key = folder && (await cacheKey(job));
  const stored = key && (await readEntry<Built>(folder, key));
  if (stored) return { product: stored, cached: true };
  const product = await build(job, compiler, signal);
  // A header that changed while the compiler ran would put new code under the old key.
  if (key && key === (await cacheKey(job))) await writeEntry(folder, key, product);
  return { product, cached: false };
}

/** @internal */
export async function compileProgram(
  program: Program,
  outputOf: (compiler: Nvrtc) => Output,
  options: CompileOptions,
): Promise<Compilation> {
  throwIfAborted(options.signal);
  const compiler = chooseNvrtc(outputOf);
  const { kind, arch } = outputOf(compiler);
  const { path, builtins, includePaths } = compiler;
  const job: Job = {
    ...program,
    flags: [
      `--gpu-architecture=${kind === 'ptx' ? arch.replace('sm', 'compute') : arch}`,
      ...program.flags,
      ...includePaths.map((folder) => `-I${folder}`),
    ],
    wantsCubin: kind === 'cubin',
    libraries: builtins ? [builtins, path] : [path],
  };
  const { product, cached } = await buildOrReuse(job, compiler, options);
  throwIfAborted(options.signal);
  const { cubin, log, loweredNames, kernels } = product;
  const ptx = withAsciiComments(product.ptx);
  const image = kind === 'ptx' ? ptx : new Uint8Array(Buffer.from(cubin, 'base64'));
  const names = new Map(job.nameExpressions.map((expression, i) => [expression, loweredNames[i]]));
  return { image, kind, arch, ptx, log, names, kernels, cached };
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
  source: Source,
  options: OfflineCompileOptions = {},
): Promise<Compilation> {
  const program = toProgram(source, checkOptions(options));
  return compileProgram(program, (compiler) => offlineOutput(compiler, options), options);
}
