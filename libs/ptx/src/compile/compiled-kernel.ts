import type { Kernel } from '../api';
import { PtxError, UnsupportedPtxError } from '../errors';
import { type KernelParam, layOutParams } from '../header/params';
import type { Checks, Dim3, Execution, ExecutionDefect, LaunchOptions } from '../launch';
import { RANK_SHIFT } from '../runtime/block';
import { Grid, type Program } from '../runtime/grid';
import { Scheduler } from '../runtime/scheduler';
import type { Routine } from '../syntax/ast';
import { compileFunction } from './compile-function';
import type { FunctionBuilder } from './function-builder';
import type { ModuleIndex } from './module-index';
import { ProgramBuilder } from './program-builder';

const MAX_REGISTERS = 255;
const REGISTERS_PER_SM = 65536;
const MAX_BLOCK_THREADS = 1024;
/** What ptxas uses beyond the values that are live. */
const REGISTER_OVERHEAD = 4;

export class CompiledKernel implements Kernel {
  readonly name: string;
  readonly params: readonly KernelParam[];
  readonly paramBytes: number;
  readonly sharedBytes: number;
  readonly localBytes: number;
  readonly registers: number;
  readonly maxThreads: Dim3 | undefined;
  readonly requiredThreads: Dim3 | undefined;
  readonly requiredCluster: Dim3 | undefined;
  readonly maxClusterBlocks: number | undefined;
  readonly explicitCluster: boolean;
  /** The code for each set of defects and checks, so that the plain code has no trace of them. */
  private readonly programs = new Map<string, Program>();

  constructor(
    private readonly module: ModuleIndex,
    private readonly routine: Routine,
    checks: Checks,
  ) {
    const { name, params, tuning } = routine;
    if (tuning.has('blocksareclusters')) {
      throw new UnsupportedPtxError(name, '.blocksareclusters', routine.position.line);
    }
    this.name = name;
    this.params = layOutParams(params);
    this.paramBytes = this.params.reduce((_, { offset, size }) => offset + size, 0);
    this.maxThreads = toDim3(tuning.get('maxntid'));
    this.requiredThreads = toDim3(tuning.get('reqntid'));
    this.requiredCluster = toDim3(tuning.get('reqnctapercluster'));
    this.maxClusterBlocks = tuning.get('maxclusterrank')?.[0];
    this.explicitCluster = tuning.has('explicitcluster');
    const { builder, functions } = this.compile([], checks);
    this.sharedBytes = builder.sharedBytes;
    this.localBytes = functions[0].frame.localBytes;
    this.registers = this.estimateRegisters(functions);
  }

  launch(options: LaunchOptions): Execution {
    const { defects = [], checks = {}, cluster = this.requiredCluster } = options;
    this.checkLaunch(options, cluster ?? [1, 1, 1]);
    const key = variantOf(defects, checks);
    if (!this.programs.has(key)) this.compile(defects, checks);
    const program = this.programs.get(key) as Program;
    const grid = new Grid(program, options, cluster ?? [1, 1, 1], cluster !== undefined);
    if (program.dynamicSharedStart + grid.dynamicSharedBytes > 2 ** RANK_SHIFT) {
      this.refuse(`${grid.sharedBytes} bytes of shared memory are more than a block can address`);
    }
    return new Scheduler(grid);
  }

  private refuse(problem: string): never {
    throw new PtxError('PTX_BAD_LAUNCH', `Cannot launch ${this.name}: ${problem}`);
  }

  private checkLaunch({ grid, block, params, variables = [] }: LaunchOptions, cluster: Dim3): void {
    const threads = block[0] * block[1] * block[2];
    const needed = this.module.variableSlots.size;
    if (!isShape(block) || threads > MAX_BLOCK_THREADS) this.refuse(`the block is (${block})`);
    if (!isShape(grid)) this.refuse(`the grid is (${grid})`);
    if (!isShape(cluster) || grid.some((extent, axis) => extent % cluster[axis] !== 0)) {
      this.refuse(`clusters of (${cluster}) do not divide the grid (${grid})`);
    }
    if (params.length < this.paramBytes) {
      this.refuse(`it takes ${this.paramBytes} bytes of arguments, and was given ${params.length}`);
    }
    if (variables.length < needed) {
      this.refuse(
        `its module has ${needed} variables, and ${variables.length} addresses were given`,
      );
    }
  }

  private compile(defects: readonly ExecutionDefect[], { races, uninitialised }: Checks) {
    const checks = { races, uninitialised };
    const builder = new ProgramBuilder(this.module, this.routine, this.paramBytes, defects, checks);
    const sources: string[] = [];
    const functions: FunctionBuilder[] = [];
    for (const routine of builder.routines.keys()) {
      const { source, fn } = compileFunction(builder, routine);
      sources.push(source);
      functions.push(fn);
    }
    this.programs.set(variantOf(defects, checks), this.link(builder, sources, functions[0]));
    return { builder, functions };
  }

  private link(
    builder: ProgramBuilder,
    sources: string[],
    { resumable }: FunctionBuilder,
  ): Program {
    return {
      name: this.name,
      entry: builder.link(sources),
      resumable,
      cost: (this.routine.body?.length ?? 0) + 1,
      params: builder.params,
      sharedBytes: builder.sharedBytes,
      dynamicSharedStart: builder.dynamicSharedStart,
      sharedVariables: builder.sharedVariables,
      threadWords: builder.threadWords,
      sites: builder.sites,
      fragmentRegisters: builder.fragmentRegisters,
    };
  }

  /** An estimate must never be why a launch is refused, so it always allows the largest block. */
  private estimateRegisters(functions: readonly FunctionBuilder[]): number {
    const { tuning } = this.routine;
    const [x, y, z] = this.requiredThreads ?? this.maxThreads ?? [MAX_BLOCK_THREADS, 1, 1];
    const residentThreads =
      Math.ceil((x * y * z) / 128) * 128 * (tuning.get('minnctapersm')?.[0] ?? 1);
    const fitting = Math.floor(REGISTERS_PER_SM / residentThreads / 8) * 8;
    const pressure = functions.reduce((peak, fn) => Math.max(peak, fn.registers.pressure), 0);
    const cap = Math.min(tuning.get('maxnreg')?.[0] ?? MAX_REGISTERS, MAX_REGISTERS);
    return Math.min(pressure + REGISTER_OVERHEAD, Math.max(fitting, 16), cap);
  }
}

function variantOf(defects: readonly ExecutionDefect[], checks: Checks): string {
  return [...defects, !checks.races, !checks.uninitialised].join();
}

function toDim3(values: readonly number[] | undefined): Dim3 | undefined {
  return values && [values[0] ?? 1, values[1] ?? 1, values[2] ?? 1];
}

function isShape(extents: Dim3): boolean {
  return extents.every((extent) => (extent | 0) === extent && extent > 0);
}
