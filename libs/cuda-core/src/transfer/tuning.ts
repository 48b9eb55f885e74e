import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';

const MIB = 1024 * 1024;
/** One core is left for the event loop. */
const threads = Math.max(2, Math.min(15, availableParallelism() - 1));

function l3Bytes(): number {
  try {
    return 1024 * parseInt(readFileSync('/sys/devices/system/cpu/cpu0/cache/index3/size', 'utf8'));
  } catch {
    return 0;
  }
}

/** Larger parts take fewer calls, and outlast a garbage collection, if the CPU's cache has room for them. */
const part = l3Bytes() > 200 * MIB ? 2 * MIB : MIB;

/** The sizes of the transfer engine. */
export const tuning = {
  /** Threads that read files, or copy host memory, at once. */
  threads,
  /** They end after this long without work. */
  idleMs: 30_000,
  /** Each copy leaves the link idle for some microseconds, which smaller slots would not hide. */
  slotBytes: 4 * part,
  /**
   * Just enough to keep the threads and the link busy. A ring that fits in the CPU's cache spares
   * the memory bus two of a byte's three trips.
   */
  slots: 4 + Math.ceil(threads * 0.4),
  /** What one thread moves into or out of a slot at a time. Several share one, so that few are in use. */
  slotShareBytes: part,
  /** The same for other memory. Less than a huge page would have two threads fault in the same one. */
  shareBytes: 2 * MIB,
  /** What a thread is given ahead, so that it never waits for the event loop. It is at least two shares. */
  laneBytes: 2 * part,
  smallSlotBytes: 64 * 1024,
  smallSlots: 64,
  /** Host copies up to this size are quicker on the calling thread. */
  inlineCopyBytes: 256 * 1024,
};
