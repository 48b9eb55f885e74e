import { availableParallelism } from 'node:os';

const MIB = 1024 * 1024;
/** One core is left for the event loop. */
const threads = Math.max(2, Math.min(15, availableParallelism() - 1));

/** The sizes of the transfer engine. */
export const tuning = {
  /** Threads that read files, or copy host memory, at once. */
  threads,
  /** They end after this long without work. */
  idleMs: 30_000,
  /** Each copy leaves the link idle for some microseconds, which smaller slots would not hide. */
  slotBytes: 8 * MIB,
  /** For all streams together. Most are made only if copies queue up. */
  slots: 4 + Math.ceil(threads * 0.6),
  /** Enough to keep a link busy through a garbage collection. More would crowd the CPU's cache. */
  streamSlots: 6,
  /**
   * What one thread moves at a time. Several share a slot, so that few are in use. Less than a huge
   * page would have two threads fault in the same one.
   */
  shareBytes: 2 * MIB,
  /**
   * What one thread reads into a slot at a time. Slots that fill soon stay in the CPU's cache, which spares
   * the memory bus two of a byte's three trips. Smaller reads would make the event loop the limit.
   */
  stagedReadBytes: MIB / 2,
  /** What a thread is given ahead, so that it never waits for the event loop. It is at least two shares. */
  laneBytes: MIB / 2,
  smallSlotBytes: 64 * 1024,
  smallSlots: 64,
  /** Host copies up to this size are quicker on the calling thread. */
  inlineCopyBytes: 256 * 1024,
};
