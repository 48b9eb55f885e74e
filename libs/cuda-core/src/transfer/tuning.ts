import { availableParallelism } from 'node:os';

const MIB = 1024 * 1024;
/** Some cores are left for the event loop and the driver. */
const threads = Math.max(2, Math.min(14, availableParallelism() - 2));

/** The sizes of the transfer engine. */
export const tuning = {
  /** Threads that read files, or copy host memory, at once. */
  threads,
  /** Each copy leaves the link idle for some microseconds, which smaller slots would not hide. */
  slotBytes: 8 * MIB,
  /** Enough for every thread to have its next share waiting, while others are on the link. */
  slots: Math.max(4, threads + 1),
  /**
   * What one thread reads or copies at a time. Several fill one slot, so that it is ready sooner. Less
   * than a huge page would have two threads fault in the same one.
   */
  shareBytes: 2 * MIB,
  /** What a thread is given ahead, so that it never waits for the event loop. */
  laneBytes: 4 * MIB,
  smallSlotBytes: 64 * 1024,
  smallSlots: 64,
  /** Host copies up to this size are quicker on the calling thread. */
  inlineCopyBytes: 256 * 1024,
};
