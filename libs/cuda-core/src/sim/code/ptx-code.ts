import type * as Ptx from '@warpline/ptx';
import { CUlimit } from '../../driver/generated/enums';
import { isKernelDefect } from '../defects';
import type { Machine } from '../machine';
import { KernelMemory } from '../memory/kernel-memory';
import type { Task } from '../queue/work';
import { type ErrorName, refuse } from '../refusal';
import type { Code, Job } from './code';

/** Instructions in one turn. Counting these rather than time keeps the order of work repeatable. */
const SLICE_INSTRUCTIONS = 200_000;
const CACHED_MODULES = 64;
const MAX_CONSTANT_BYTES = 65_536;
/** ptxas allows more only for a target of one architecture, such as sm_90a. */
const MAX_STATIC_SHARED_BYTES = 49_152;

/** What hardware returns for each fault. It would miss some: those get its catch-all result. */
const FAULT_RESULTS: Record<Ptx.FaultKind, ErrorName> = {
  'out-of-bounds': 'ILLEGAL_ADDRESS',
  'use-after-free': 'ILLEGAL_ADDRESS',
  'read-only': 'ILLEGAL_ADDRESS',
  'stack-overflow': 'ILLEGAL_ADDRESS',
  misaligned: 'MISALIGNED_ADDRESS',
  'illegal-instruction': 'ILLEGAL_INSTRUCTION',
  assert: 'ASSERT',
  trap: 'LAUNCH_FAILED',
  uninitialised: 'LAUNCH_FAILED',
  race: 'LAUNCH_FAILED',
  deadlock: 'LAUNCH_FAILED',
};

const cache = new Map<string, Ptx.PtxModule>();
let executor: typeof Ptx | undefined;

/** Loaded on first use, so that a program on a real GPU never loads it. */
export function ptx(): typeof Ptx {
  // eslint-disable-next-line @typescript-eslint/no-require-imports
  return (executor ??= require('@warpline/ptx') as typeof Ptx);
}

/** Runs part of the executor, and turns what it throws into the driver's results. */
function translated<Result>(action: () => Result): Result {
  try {
    return action();
  } catch (error) {
    const { PtxError, KernelFault, UnsupportedPtxError } = ptx();
    if (!(error instanceof PtxError)) throw error;
    const fields = Object.entries(error).filter(([key]) => key !== 'name' && key !== 'code');
    const refusal = error instanceof UnsupportedPtxError ? 'NOT_SUPPORTED' : 'INVALID_PTX';
    const result = error instanceof KernelFault ? FAULT_RESULTS[error.kind] : refusal;
    return refuse(result, error.message, Object.fromEntries(fields));
  }
}

function checksOf({ settings: { checks } }: Machine): Ptx.Checks {
  return { uninitialised: checks.includes('uninitialised'), races: checks.includes('races') };
}

function* run(kernel: Ptx.Kernel, job: Job, footprint?: Ptx.Footprint): Task {
  const { machine, context, module, grid, block, cluster, cooperative, params } = job;
  const { defects, smIds: everySm } = context.device;
  const memory = new KernelMemory(machine.memory, context);
  const smIds = defects.has('green-context-uses-every-sm') ? everySm : context.smIds;
  const execution = translated(() =>
    kernel.launch({
      grid,
      block,
      cluster,
      cooperative,
      params,
      dynamicSharedBytes: job.sharedBytes,
      memory,
      heap: memory,
      variables: module.variables.map(({ address }) => address),
      device: { smIds, smCount: everySm.length },
      print(text, to) {
        context.home.fixedLimits.add(CUlimit.CU_LIMIT_PRINTF_FIFO_SIZE);
        machine.print(text, to);
      },
      checks: { ...checksOf(machine), footprint },
      defects: [...defects].filter(isKernelDefect),
    }),
  );
  while (translated(() => execution.run(SLICE_INSTRUCTIONS)) === 'yielded') {
    yield execution.polling ? 'polling' : 'busy';
  }
}

/** The newest PTX ISA that a driver reads, as 10 × major + minor. CUDA 12.6 brought no new one. */
function newestIsa(driverVersion: number): number {
  const [major, minor] = [Math.floor(driverVersion / 1000), (driverVersion % 1000) / 10];
  return (major - 4) * 10 + (major === 12 && minor > 5 ? minor - 1 : minor);
}

/** ptxas refuses these anywhere, even in a comment. */
function checkAscii(text: string): void {
  const at = text.search(/[^\0-\x7f]/);
  if (at < 0) return;
  const line = text.slice(0, at).split('\n').length;
  refuse('INVALID_PTX', `PTX line ${line}: unexpected non-ASCII character`, { line });
}

function checkSize(what: string, bytes: number, limit: number): void {
  if (bytes > limit)
    refuse('INVALID_PTX', `${what} takes ${bytes} bytes, over the limit of ${limit}`);
}

export function ptxCode(machine: Machine, text: string, driverVersion: number): Code {
  checkAscii(text);
  const module = cache.get(text) ?? translated(() => ptx().parseModule(text));
  cache.delete(text);
  cache.set(text, module);
  for (const [oldest] of cache) if (cache.size > CACHED_MODULES) cache.delete(oldest);

  const { version, target, kernelNames, variables } = module;
  const newest = newestIsa(driverVersion);
  if (Math.round(Number(version) * 10) > newest) {
    const message = `The PTX is version ${version}; this driver reads up to ${(newest / 10).toFixed(1)}`;
    refuse('UNSUPPORTED_PTX_VERSION', message, { version });
  }
  const constants = variables.filter(({ space }) => space === 'const');
  const constantBytes = constants.reduce((sum, { size }) => sum + size, 0);
  checkSize('Constant memory', constantBytes, MAX_CONSTANT_BYTES);
  return {
    target,
    kernelNames,
    variables,
    initialBytes: (index, addresses) => translated(() => module.initialBytes(index, addresses)),
    kernel(name) {
      const kernel = translated(() => module.kernel(name, checksOf(machine)));
      if (!kernel) return undefined;
      const { params, paramBytes, sharedBytes, localBytes, registers, maxThreads } = kernel;
      if (!target.endsWith('a')) {
        checkSize(`The static shared memory of ${name}`, sharedBytes, MAX_STATIC_SHARED_BYTES);
      }
      const { requiredThreads, requiredCluster, maxClusterBlocks, explicitCluster } = kernel;
      return {
        ...{ name, params, paramBytes, sharedBytes, localBytes, registers, maxThreads },
        ...{ requiredThreads, requiredCluster, maxClusterBlocks, explicitCluster },
        run: (job, footprint) => run(kernel, job, footprint),
      };
    },
  };
}
