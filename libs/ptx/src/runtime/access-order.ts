import type { Block, Warp } from './block';
import type { Thread } from './thread';

const Times = Float64Array;

/**
 * A vector clock: for each thread of the block, the time before which its accesses are known.
 * None is changed once it is in use, so all the threads that met can share one.
 */
type Clock = Float64Array | undefined;

/** Knows whether an earlier access in a block is sure to come before what a thread does now. */
export class AccessOrder {
  /** Advances at each synchronisation. Accesses are stamped with it. */
  now = 1;
  private everyoneAt = 1;
  private readonly clocks: Clock[];
  /** All that has been released, and how much of that each thread has acquired. */
  private released: Clock;
  private readonly acquired: Clock[];

  constructor(private readonly block: Block) {
    this.clocks = block.threads.map(() => undefined);
    this.acquired = [...this.clocks];
  }

  everyone(): void {
    this.everyoneAt = ++this.now;
    this.clocks.fill(undefined);
    this.released = undefined;
  }

  /** A barrier with no count stands for the whole block, warps that have exited included. */
  barrier(arrived: readonly Warp[], waiting: readonly Warp[], isCounted: boolean): void {
    const { warps, liveWarps } = this.block;
    if (waiting.length === (isCounted ? warps.length : liveWarps)) return this.everyone();
    const clock = this.combine(arrived.flatMap((warp) => warp.threads));
    for (const warp of waiting) for (const { index } of warp.threads) this.clocks[index] = clock;
  }

  warpSync(warp: Warp, lanes: number): void {
    const members = warp.threads.filter(({ lane }) => (lanes >> lane) & 1);
    const clock = this.combine(members);
    for (const { index } of members) this.clocks[index] = clock;
  }

  /** A fence or a releasing operation, by which locks and flags publish earlier accesses. */
  release(thread: Thread): void {
    this.released = this.combine([thread], this.released);
  }

  /** Any strong read. Which flag was read is not tracked, so this errs towards silence. */
  acquire(thread: Thread): void {
    if (!this.released || this.acquired[thread.index] === this.released) return;
    this.acquired[thread.index] = this.released;
    this.clocks[thread.index] = this.combine([thread], this.released);
  }

  isBefore(earlier: number, time: number, thread: Thread): boolean {
    if (time < this.everyoneAt || earlier === thread.index) return true;
    return time < (this.clocks[thread.index]?.[earlier] ?? 0);
  }

  /** What these threads have done so far, with all that they and `base` know of others. */
  private combine(threads: readonly Thread[], base?: Clock): Clock {
    const combined = base?.slice() ?? new Times(this.clocks.length);
    let previous: Clock;
    for (const { index } of threads) {
      const clock = this.clocks[index];
      if (!clock || clock === previous) continue;
      previous = clock;
      for (let i = 0; i < clock.length; i++) if (clock[i] > combined[i]) combined[i] = clock[i];
    }
    this.now++;
    for (const { index } of threads) combined[index] = this.now;
    return combined;
  }
}
