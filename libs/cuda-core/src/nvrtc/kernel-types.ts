import { CompileError } from './compile-error';
import type { Job, Product } from './compiler-main';
import { runCompiler } from './compiler-pool';
import { type DebugKernel, describeKernels, entriesIn } from './describe-kernels';
import { debugEntries, type Entry, Tag } from './dwarf';
import type { KernelDescriptions } from './kernel-description';

/** Turns kernels into inline functions, which make no code while nothing mentions them. */
const WITHOUT_KERNELS = `#undef __global__
#undef __launch_bounds__
#undef __cluster_dims__
#undef __grid_constant__
#define __global__ __device__ inline
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define __grid_constant__
`;

const PROBE = '__warpline_probe';

const parametersOf = (routine?: Entry) =>
  routine?.children.filter(({ tag }) => tag === Tag.parameter) ?? [];

/** The C++ name of a kernel that is `extern "C"`, or a plain function outside any namespace. */
function nameOf(symbol: string): string | undefined {
  const [, length, rest] = /^_Z(\d*)(.*)/.exec(symbol) ?? [];
  if (rest === undefined) return symbol;
  return length && rest[Number(length)] !== 'I' ? rest.slice(0, Number(length)) : undefined;
}

/**
 * NVRTC 12.0 drops all debug information if a function that a macro wrote calls another, and even a
 * `decltype` of that function brings this on. So an error is provoked that spells out the kernels' types,
 * and that spelling is compiled with the kernels left out. The parameters' names are lost.
 */
async function probe(
  job: Job,
  names: Map<string, string>,
  signal?: AbortSignal,
): Promise<DebugKernel[]> {
  const compile = async (source: string) =>
    (await runCompiler({ ...job, source, nameExpressions: [] }, signal)).product;
  const types = [...names.values()].map((name) => `decltype(&${name})`).join();
  const { log } = await compile(`${job.source}\n
    template <class... T> struct ${PROBE} { static void (*all)(T...); };
    __device__ int ${PROBE}_error = ${PROBE}<${types}>::all;`);
  const spelling = /a value of type "(.*)" cannot be used/.exec(log)?.[1];
  if (!spelling) return [];
  const { ptx } = await compile(`${WITHOUT_KERNELS}${job.source}\n
    template <class T> using ${PROBE}_type = T;
    extern "C" __attribute__((global)) void ${PROBE}(${PROBE}_type<${spelling}>) {}`);
  const pointee = (pointer?: Entry): Entry | undefined =>
    pointer?.tag === Tag.pointer ? pointer.type : pointer && pointee(pointer.type);
  const [all] = parametersOf(debugEntries(ptx).find(({ symbol }) => symbol === PROBE));
  const kernels = parametersOf(pointee(all));
  if (kernels.length !== names.size) return [];
  return Array.from(names, ([symbol, name], i) => ({
    symbol,
    name,
    parameters: parametersOf(pointee(kernels[i])),
  }));
}

/**
 * Finds the C++ types of a product's kernels. NVRTC tells them only in debug information, so the job is
 * compiled again with `-G`, which skips the optimiser and takes about a third of the time.
 */
export async function kernelsOf(
  job: Job,
  { ptx, loweredNames }: Product,
  signal?: AbortSignal,
): Promise<KernelDescriptions> {
  const symbols = new Set(entriesIn(ptx));
  if (symbols.size === 0) return {};
  const flags = [...job.flags.filter((flag) => !/^--?(dopt|G$|device-debug)/.test(flag)), '-G'];
  const debugJob = { ...job, flags, wantsCubin: false };
  const expressions = job.nameExpressions.map((name, i): [string, string] => [
    loweredNames[i],
    name,
  ]);
  try {
    const { failure, product } = await runCompiler(debugJob, signal);
    if (failure) return {};
    const entries = debugEntries(product.ptx);
    if (entries.length > 0) {
      const kernels = entries.flatMap((entry) => {
        const { tag, name = '', symbol = '' } = entry;
        const isKernel = tag === Tag.subprogram && symbols.delete(symbol);
        return isKernel ? { name, symbol, parameters: parametersOf(entry) } : [];
      });
      return describeKernels(kernels, expressions);
    }
    const given = new Map(expressions);
    const names = [...symbols].flatMap((symbol): [string, string][] => {
      const name = given.get(symbol)?.replace(/^\s*&/, '') ?? nameOf(symbol);
      return name ? [[symbol, name]] : [];
    });
    return describeKernels(await probe(debugJob, new Map(names), signal), expressions);
  } catch (error) {
    // The code is good all the same, and signatures are still checked against its PTX.
    if (error instanceof RangeError || error instanceof CompileError) return {};
    throw error;
  }
}
