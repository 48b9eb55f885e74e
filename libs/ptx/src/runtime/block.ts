import type { Barrier } from './barriers';
import type { Shadow } from './checks/checker';
import type { Cluster } from './cluster';
import { RESERVED_SHARED_BYTES, volume } from './grid';
import { Thread } from './thread';
import { GARBAGE, NO_MEMORY, Window } from './window';

/** Bits 24 and up of a shared address are the block's rank in its cluster, as on hardware. */
export const RANK_SHIFT = 24;

const Words = Int32Array;

/** Up to 32 threads. Each number is a mask of lanes. */
export class Warp {
  readonly threads: Thread[] = [];
  live = 0;
  inCollective = 0;
  atBarrier = 0;
  converging = 0;
  // For the race check. `acquiredAt` holds for all of its lanes, and `lastAcquire` for some.
  syncedAt = 0;
  acquiredAt = 0;
  lastAcquire = 0;
  clock: readonly number[] | undefined = undefined;
  /** Where lanes hand their registers to a matrix instruction, and find its results. */
  readonly fragments: Int32Array;

  constructor(
    readonly index: number,
    fragmentRegisters: number,
  ) {
    this.fragments = fragmentRegisters ? new Words(32 * fragmentRegisters) : NO_MEMORY.i32;
  }
}

/** A resident block. It is reused for one block of the grid after another. */
export class Block {
  x = 0;
  y = 0;
  z = 0;
  smId = 0;
  liveWarps = 0;
  readonly threads: Thread[] = [];
  readonly warps: Warp[] = [];
  readonly barriers: (Barrier | undefined)[] = [];
  readonly shared: Window;
  readonly sharedBase: number;
  readonly shadow: Shadow | undefined;
  /** When all of its threads last met. */
  barrierAt = 0;

  constructor(
    readonly cluster: Cluster,
    readonly rank: number,
  ) {
    const { grid } = cluster;
    this.sharedBase = rank << RANK_SHIFT;
    const sharedEnd = grid.sharedVariables.at(-1)?.end;
    this.shared = grid.leakedShared ?? (sharedEnd ? Window.allocate(sharedEnd) : NO_MEMORY);
    if (grid.hasDefect('shared-memory-leaks-between-blocks')) grid.leakedShared = this.shared;
    this.shadow = sharedEnd ? grid.checker?.shadowOfShared(this.shared) : undefined;

    const count = volume(grid.threads);
    const { fragmentRegisters, threadWords } = grid.program;
    const words = threadWords ? new Words(count * threadWords) : undefined;
    for (let index = 0; index < count; index++) {
      const warp = (this.warps[index >> 5] ??= new Warp(index >> 5, fragmentRegisters));
      const own = words?.subarray(index * threadWords, (index + 1) * threadWords) ?? NO_MEMORY.i32;
      const thread = new Thread(this, warp, index, rank * count + index, own);
      warp.threads.push(thread);
      this.threads.push(thread);
    }
  }

  start(x: number, y: number, z: number, smId: number): void {
    this.x = x;
    this.y = y;
    this.z = z;
    this.smId = smId;
    this.liveWarps = this.warps.length;
    this.barriers.length = 0;
    for (const warp of this.warps) warp.live = (-1 >>> (32 - warp.threads.length)) | 0;
    if (this.shared !== NO_MEMORY && this.shared !== this.cluster.grid.leakedShared) {
      this.shared.u8.fill(GARBAGE, RESERVED_SHARED_BYTES);
    }
    const { checker } = this.cluster.grid;
    if (!this.shadow || !checker) return;
    this.shadow.since = ++checker.now;
    this.shadow.initialised?.fill(1, 0, RESERVED_SHARED_BYTES).fill(0, RESERVED_SHARED_BYTES);
  }
}
