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

/** The sizes of the transfer engine. */
export const tuning = {
  /** Threads that read files, or copy host memory, at once. */
  threads,
  /** They end after this long without work. */
  idleMs: 30_000,
  /** Each copy leaves the link idle for some microseconds, which smaller slots would not hide. */
  slotBytes: 8 * MIB,
  /** Enough to keep the link busy through a garbage collection. Most are made only if copies queue up. */
  slots: 4 + Math.ceil(threads * 0.6),
  /**
   * What one thread moves at a time. Several share a slot, so that few are in use. Less than a huge
   * page would have two threads fault in the same one.
   */
  shareBytes: 2 * MIB,
  /**
   * The same for a file on its way to the device. Slots that stay in the CPU's cache spare the memory
   * bus two of a byte's three trips. Where it has room for more, larger reads take fewer calls.
   */
  readBytes: l3Bytes() >= threads * 16 * MIB ? 2 * MIB : MIB / 2,
  /** What a thread is given ahead, so that it never waits for the event loop. It is at least two shares. */
  laneBytes: MIB,
  smallSlotBytes: 64 * 1024,
  smallSlots: 64,
  /** Host copies up to this size are quicker on the calling thread. */
  inlineCopyBytes: 256 * 1024,
};
