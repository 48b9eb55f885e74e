import type { KernelParam } from './header';
import type { Checks, Dim3, Execution, LaunchOptions, VariableAddresses } from './launch';

/** A `.global` or `.const` variable, for which the host must find memory. */
export interface ModuleVariable {
  /** Its name in the PTX. */
  readonly name: string;
  /** Its state space. Both are reached through global memory. */
  readonly space: 'global' | 'const';
  /** Its size in bytes. */
  readonly size: number;
  /** The alignment that its address needs. */
  readonly align: number;
  /** Whether it is `__managed__`. */
  readonly managed: boolean;
}

/** A compiled kernel. It holds no state, so any number of devices and launches can share it. */
export interface Kernel {
  /** Its name in the PTX. */
  readonly name: string;
  /** Its parameters. */
  readonly params: readonly KernelParam[];
  /** The size of all its parameters as laid out. */
  readonly paramBytes: number;
  /** Bytes of static shared memory in each block. */
  readonly sharedBytes: number;
  /** Bytes of local memory that the kernel itself declares in each thread. */
  readonly localBytes: number;
  /** An estimate of the hardware registers that each thread needs, within the kernel's own caps. */
  readonly registers: number;
  /** `.maxntid`: its product bounds the threads in a block. */
  readonly maxThreads: Dim3 | undefined;
  /** `.reqntid`: the only block shape allowed. */
  readonly requiredThreads: Dim3 | undefined;
  /** `.reqnctapercluster`: the only cluster shape allowed. */
  readonly requiredCluster: Dim3 | undefined;
  /** `.maxclusterrank`: the most blocks in a cluster. */
  readonly maxClusterBlocks: number | undefined;
  /** `.explicitcluster`: it must be launched in clusters. */
  readonly explicitCluster: boolean;
  /** Prepares a launch. Nothing runs until {@link Execution.run}. */
  launch(options: LaunchOptions): Execution;
}

/** A parsed module. It holds no addresses, so one can serve every context that loads its text. */
export interface PtxModule {
  /** The ISA version, such as `8.0`. */
  readonly version: string;
  /** The architecture, such as `sm_70` or `sm_90a`. */
  readonly target: string;
  /** The names of its kernels, in order. */
  readonly kernelNames: readonly string[];
  /** Its global and constant variables. */
  readonly variables: readonly ModuleVariable[];
  /**
   * The bytes that `variables[index]` starts with; the rest of it is zero. Initialisers may point
   * at other variables, so place them all first.
   */
  initialBytes(index: number, addresses: VariableAddresses): Uint8Array;
  /**
   * Compiles a kernel on first use; `undefined` if there is none of that name. Throws
   * `UnsupportedPtxError`, or `PtxSyntaxError` for an instruction with wrong operands.
   *
   * @param checks - Those that it will be launched with. Any others cost a second compilation.
   */
  kernel(name: string, checks?: Checks): Kernel | undefined;
}
