import type { Block, Warp } from './block';
import type { Thread } from './thread';

/** Knows whether an earlier access in a block is sure to come before what a thread does now. */
export class AccessOrder {
  /** Advances at each synchronisation. Accesses are stamped with it. */
  now = 1;
  private everyoneAt = 1;
  /** When each pair of warps, and each pair of lanes in a warp, last met. */
  private readonly warpsMet = new Float64Array(32 * 32);
  private readonly lanesMet: Float64Array;
  private readonly releasedAt: Float64Array;
  private readonly acquiredAt: Float64Array;

  constructor(private readonly block: Block) {
    this.lanesMet = new Float64Array(block.warps.length * 32 * 32);
    this.releasedAt = new Float64Array(block.threads.length);
    this.acquiredAt = new Float64Array(block.threads.length);
  }

  everyone(): void {
    this.everyoneAt = ++this.now;
  }

  barrier(arrived: readonly Warp[], waiting: readonly Warp[]): void {
    if (waiting.length === this.block.liveWarps) return this.everyone();
    this.now++;
    for (const from of arrived) {
      for (const to of waiting) this.warpsMet[from.index * 32 + to.index] = this.now;
    }
  }

  warpSync(warp: Warp, lanes: number): void {
    this.now++;
    for (const from of warp.threads) {
      if (((lanes >> from.lane) & 1) === 0) continue;
      for (let to = 0; to < 32; to++) {
        if ((lanes >> to) & 1) this.lanesMet[from.index * 32 + to] = this.now;
      }
    }
  }

  /** A fence or a releasing operation, by which locks and flags publish earlier accesses. */
  release(thread: Thread): void {
    this.releasedAt[thread.index] = ++this.now;
  }

  /** Any strong read. Which flag was read is not tracked, so this errs towards silence. */
  acquire(thread: Thread): void {
    this.acquiredAt[thread.index] = this.now;
  }

  isBefore(earlier: number, time: number, thread: Thread): boolean {
    if (time < this.everyoneAt || earlier === thread.index) return true;
    const warp = earlier >> 5;
    if (time < this.warpsMet[warp * 32 + thread.warp.index]) return true;
    if (warp === thread.warp.index && time < this.lanesMet[earlier * 32 + thread.lane]) return true;
    return time < this.releasedAt[earlier] && time < this.acquiredAt[thread.index];
  }
}
