import type { Dim3 } from '../launch';
import { clz32 } from '../numeric/globals';
import { Block, type Warp } from './block';
import { type Grid, volume } from './grid';
import type { Thread } from './thread';

const Ids = Int32Array;

/**
 * Blocks that are resident together, which is one block unless the launch has clusters. Threads
 * can wake only each other within it, so it has the queue of those that are ready to run.
 */
export class Cluster {
  /** Its rank and its index in the grid of clusters. */
  rank = 0;
  x = 0;
  y = 0;
  z = 0;
  readonly blocks: Block[] = [];
  readonly threads: Thread[];
  liveThreads = 0;

  /** The cluster-wide barrier. */
  phase = 0;
  arrived = 0;
  waiting: Thread[] = [];
  /** When all of its threads last met. */
  barrierAt = 0;

  queued = 0;
  /** How many of the queued threads belong to the present pass, in which each runs once. */
  leftInPass = 0;
  /** Threads that ran in this pass and did more than poll again. */
  busyInPass = 0;
  /** Signs that it may be waiting for another block. */
  hasPolled = false;
  turns = 0;
  /** Threads that wait for the rest of their warp to converge, and the passes they have waited. */
  converging = 0;
  convergingPasses = 0;
  private head = 0;
  private readonly queue: Int32Array;
  private readonly queueMask: number;

  constructor(readonly grid: Grid) {
    const count = volume(grid.clusterShape);
    for (let rank = 0; rank < count; rank++) this.blocks.push(new Block(this, rank));
    this.threads = count === 1 ? this.blocks[0].threads : this.blocks.flatMap((b) => b.threads);
    this.queueMask = -1 >>> clz32(this.threads.length);
    this.queue = new Ids(grid.program.resumable ? this.queueMask + 1 : 0);
  }

  /** Becomes the cluster with the given rank in the grid. */
  start(rank: number): void {
    const { smIds, clusterShape, program } = this.grid;
    this.rank = rank;
    for (const block of this.blocks) {
      const [x, y, z] = placeOfBlock(this.grid, rank, block.rank);
      block.start(x, y, z, smIds[(rank * this.blocks.length + block.rank) % smIds.length]);
    }
    this.x = (this.blocks[0].x / clusterShape[0]) | 0;
    this.y = (this.blocks[0].y / clusterShape[1]) | 0;
    this.z = (this.blocks[0].z / clusterShape[2]) | 0;
    if (!program.resumable) return;
    this.liveThreads = this.threads.length;
    this.arrived = 0;
    this.hasPolled = false;
    this.turns = 0;
    this.leftInPass = this.threads.length;
    this.busyInPass = 0;
    for (const thread of this.threads) {
      thread.reset();
      this.wake(thread);
    }
  }

  wake(thread: Thread): void {
    this.queue[(this.head + this.queued++) & this.queueMask] = thread.id;
  }

  /** Wakes lanes from the lowest up, so that a warp keeps its order. */
  wakeLanes(warp: Warp, lanes: number): void {
    const firstId = warp.threads[0].id;
    for (let rest = lanes; rest !== 0; rest &= rest - 1) {
      this.queue[(this.head + this.queued++) & this.queueMask] = firstId + lowestLane(rest);
    }
  }

  takeReady(): Thread {
    const id = this.queue[this.head];
    this.head = (this.head + 1) & this.queueMask;
    this.queued--;
    return this.threads[id];
  }
}

/** The index in the grid of a block, by its cluster's rank and its own in that. */
export function placeOfBlock({ blocks, clusterShape }: Grid, cluster: number, rank: number): Dim3 {
  const [width, height, depth] = clusterShape;
  const across = blocks[0] / width;
  const down = blocks[1] / height;
  return [
    ((cluster % across) * width + (rank % width)) | 0,
    (((cluster / across) % down) | 0) * height + (((rank / width) | 0) % height),
    ((cluster / (across * down)) | 0) * depth + ((rank / (width * height)) | 0),
  ];
}

const leadingZeros = clz32;

export function lowestLane(lanes: number): number {
  return 31 - leadingZeros(lanes & -lanes);
}
