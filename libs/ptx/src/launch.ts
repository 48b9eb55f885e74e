/** Extents or an index, as x, y and z. */
export type Dim3 = readonly [x: number, y: number, z: number];

/**
 * A window on one allocation. A large allocation is shown as several windows, which must meet at
 * addresses that are multiples of 16.
 */
export interface MemoryRegion {
  /** The address of the first byte. It must equal `byteOffset` modulo 4. */
  readonly base: number;
  /** The exact number of bytes that may be accessed, at most 2^30. */
  readonly length: number;
  /** Holds the bytes. */
  readonly buffer: ArrayBufferLike;
  /** Where in `buffer` the first byte is; 0 by default. */
  readonly byteOffset?: number;
  /** Makes a write fault. */
  readonly readOnly?: boolean;
  /**
   * One byte for each byte of the window, nonzero once it has been written. With
   * {@link Checks.uninitialised}, kernels set and test it. Without it all counts as written.
   */
  readonly initialised?: Uint8Array;
}

/** An allocation as a fault report names it. */
export interface AllocationInfo {
  /** Its first address. */
  readonly base: number;
  /** Its size in bytes. */
  readonly length: number;
  /** Whether it has been freed. */
  readonly freed: boolean;
  /** What to call it, such as `device allocation` or `variable counter`. */
  readonly label?: string;
}

/** Global and constant memory, at addresses below 2^48. */
export interface GlobalMemory {
  /**
   * The window that holds an address, if the kernel may reach it. Answers are forgotten when
   * {@link Execution.run} returns, so memory may change or be freed between slices. Returning the
   * same object for the same window saves making new views of it.
   */
  find(address: number): MemoryRegion | undefined;
  /** The live or freed allocation that holds an address or is nearest to it. Used for reports. */
  nearest(address: number): AllocationInfo | undefined;
}

/** @internal */
export const FOOTPRINT_PAGE_BYTES = 4096;

/**
 * The global memory that a launch uses, for finding races with other work. Each page of 4,096 bytes
 * has 256 words: a bit for each of its bytes for reads, and then the same for writes.
 */
export interface Footprint {
  /** The words in which the launch marks what it does to the page at an address. */
  used(page: number): Int32Array;
  /** Marks what it may not do there, because of other work. It is asked again in each slice. */
  rivals(page: number): Int32Array | undefined;
  /** The launch has made a system-wide fence, so the host may know of its writes before it ends. */
  publish(): void;
  /** Names the other work that an access races with, for a report. */
  blame(address: number, bytes: number, writes: boolean): string;
}

/** Checks that cost time. They are made only when asked for. */
export interface Checks {
  /** Fault on the use of a value read from global or shared memory that nothing has written. */
  readonly uninitialised?: boolean;
  /** Fault when two threads use a byte of memory, one changing it, with nothing to order them. */
  readonly races?: boolean;
  /** With `races`, finds those with work outside the launch too. */
  readonly footprint?: Footprint;
}

/** The ways in which the executor can be made to misbehave, to show that a test notices. */
export const EXECUTION_DEFECTS = [
  'addresses-cut-to-32-bits',
  'lost-atomic-update',
  'barrier-does-not-wait',
  'wrong-shuffle-lane',
  'ballot-drops-last-lane',
  'unfused-fma',
  'flushed-subnormals',
  'wrong-rounding',
  'dropped-last-block',
  'swapped-block-index',
  'shared-memory-leaks-between-blocks',
  'local-memory-shared-between-threads',
  'wrong-mul-hi',
  'byte-loads-not-sign-extended',
] as const;

/** One of {@link EXECUTION_DEFECTS}. */
export type ExecutionDefect = (typeof EXECUTION_DEFECTS)[number];

/** What a kernel can learn of the device that runs it. */
export interface DeviceFacts {
  /** The values that `%smid` takes; blocks are dealt to them in turn. `[0]` by default. */
  readonly smIds?: readonly number[];
  /** `%nsmid`; by default one more than the largest of `smIds`. */
  readonly smCount?: number;
  /** Nanoseconds for `%globaltimer` and, at 1 GHz, `%clock`. By default the process's own clock. */
  readonly clock?: () => number;
}

/** The memory behind `malloc` and `free` in device code. */
export interface DeviceHeap {
  /** The 16-byte-aligned address of new memory that {@link GlobalMemory} finds, or 0. */
  allocate(bytes: number): number;
  /** Frees it, and says whether the address was one that `allocate` gave. */
  free(address: number): boolean;
}

/** The address of each of a module's variables, in the order of `PtxModule.variables`. */
export type VariableAddresses = readonly number[];

/** One launch. The host has already checked the shape against the device's limits. */
export interface LaunchOptions {
  /** Blocks in the grid. */
  readonly grid: Dim3;
  /** Threads in a block. */
  readonly block: Dim3;
  /** Blocks in a cluster; by default what the kernel requires, else one. Must divide `grid`. */
  readonly cluster?: Dim3;
  /** Allows grid-wide synchronisation. The workspace that it needs is supplied here. */
  readonly cooperative?: boolean;
  /** Bytes of dynamic shared memory in each block. */
  readonly dynamicSharedBytes?: number;
  /** The arguments, each at its parameter's offset. They are copied at once. */
  readonly params: Uint8Array;
  /** The memory that the kernel can reach. */
  readonly memory: GlobalMemory;
  /** Where the module's variables are. Needed if it has any. */
  readonly variables?: VariableAddresses;
  /** What the special registers say. */
  readonly device?: DeviceFacts;
  /** Receives the text of each `printf`, and of a failed `assert`. By default it is dropped. */
  readonly print?: (text: string, stream: 'stdout' | 'stderr') => void;
  /** Without a heap, `malloc` returns null. */
  readonly heap?: DeviceHeap;
  /** Optional checks. */
  readonly checks?: Checks;
  /** Faulty behaviour to imitate. */
  readonly defects?: readonly ExecutionDefect[];
}

/** A launch in progress. It advances only inside {@link Execution.run}; drop it to abandon it. */
export interface Execution {
  /**
   * Runs for about `budget` instructions (a million take a few milliseconds), or less when every
   * thread is only polling memory. Throws a `KernelFault`, and the same one on every later call.
   */
  run(budget: number): 'done' | 'yielded';
  /** Whether the last slice ended early because all were polling, so that the host may rest. */
  readonly polling: boolean;
}
