import { type FaultDetails, type FaultKind, KernelFault } from '../errors';
import type { PendingCopy } from './async-copies';
import type { Block, Warp } from './block';
import type { Checker, Shadow } from './checks/checker';
import type { Cluster } from './cluster';
import type { Collective } from './collectives';
import type { Grid } from './grid';
import type { Site } from './site';
import { NO_MEMORY, type Window } from './window';

/** The lowest valid local address, which leaves null invalid. */
export const STACK_START = 16;

/**
 * A compiled kernel. One that can wait or loop is a generator for a thread. Any other runs that thread
 * and those after it in the block, up to `end`.
 */
export type Entry = (thread: Thread, end?: number) => Iterator<void> | undefined;

/** One thread's state. Its registers are mostly the generated code's local variables. */
export class Thread {
  readonly x: number;
  readonly y: number;
  readonly z: number;
  readonly lane: number;
  readonly cluster: Cluster;
  readonly grid: Grid;
  readonly params: Window;
  // Its block's shared memory and its launch's checks, within easy reach of generated code.
  readonly window: Window;
  readonly shadow: Shadow | undefined;
  readonly sharedBase: number;
  readonly sharedMap: Uint8Array;
  readonly checker: Checker | undefined;

  coroutine: Iterator<void> | undefined = undefined;
  exited = false;
  /** Instructions left before a loop must let other threads run. */
  fuel = 0;
  local: Window = NO_MEMORY;
  stackTop = STACK_START;
  callDepth = 0;

  /** Where it last waited or entered a function. */
  site: Site | undefined = undefined;
  /** The warp-wide operation that it waits in, and what it brought there. */
  collective: Collective | undefined = undefined;
  members = 0;
  needsWholeWarp = false;
  a = 0;
  b = 0;
  c = 0;
  /** What the operation or barrier gave it. */
  result = 0;
  flag = false;

  /** The phase of the cluster's barrier that it last arrived in. */
  clusterPhase = -1;
  /** The last two things that it polled. */
  polled = 0;
  polledBefore = 0;
  copies: PendingCopy[] | undefined = undefined;
  committedGroups = 0;
  // For the race check.
  acquiredAt = 0;
  clock: readonly number[] | undefined = undefined;

  constructor(
    readonly block: Block,
    readonly warp: Warp,
    /** Its rank in the block. */
    readonly index: number,
    /** Its rank in the cluster. */
    readonly id: number,
    /** The registers of an outlined kernel. */
    readonly words: Int32Array,
  ) {
    this.cluster = block.cluster;
    this.grid = block.cluster.grid;
    this.params = this.grid.program.params;
    this.window = block.shared;
    this.shadow = block.shadow;
    this.sharedBase = block.sharedBase;
    this.sharedMap = this.grid.sharedMap;
    this.checker = this.grid.checker;
    const [width, height] = this.grid.options.block;
    this.x = index % width;
    this.y = ((index / width) | 0) % height;
    this.z = (index / (width * height)) | 0;
    this.lane = index & 31;
  }

  reset(): void {
    this.exited = false;
    this.stackTop = STACK_START;
    this.callDepth = 0;
    this.clusterPhase = -1;
  }

  fault(site: Site, kind: FaultKind, problem: string, more?: Partial<FaultDetails>): KernelFault {
    const { block } = this;
    return new KernelFault(problem, {
      kind,
      kernel: this.grid.program.name,
      block: [block.x, block.y, block.z],
      thread: [this.x, this.y, this.z],
      line: site.line,
      source: site.source,
      ...more,
    });
  }
}
