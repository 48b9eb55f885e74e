import { availableParallelism } from 'node:os';

const MIB = 1024 * 1024;
/** Some cores are left for the event loop and the driver. */
const spareCores = availableParallelism() - 2;
const readers = Math.max(2, Math.min(14, spareCores));

/** The sizes of the transfer engine. */
export const tuning = {
  /** Threads that read files at once. */
  readers,
  /** Each copy leaves the link idle for some microseconds, which smaller slots would not hide. */
  slotBytes: 8 * MIB,
  /** Enough to keep the readers busy, and two on their way to the device. More gain nothing. */
  slots: Math.max(4, Math.ceil(readers / 2) + 2),
  /**
   * What one thread reads or copies at a time. Several fill one slot, so that it is ready sooner. Less
   * than a huge page would have two threads fault in the same one.
   */
  shareBytes: 2 * MIB,
  smallSlotBytes: 64 * 1024,
  smallSlots: 32,
  /** Host copies up to this size are quicker on the calling thread. */
  inlineCopyBytes: 256 * 1024,
  /** Host copies given to libuv at once: enough to keep it busy, too few to hold up other users. */
  threadedCopies: 8,
  /** Worker threads for host copies, where there are cores for more than libuv's four. */
  crew: spareCores > 4 ? Math.min(12, spareCores) : 0,
  /** The smallest transfer that is worth starting those threads for. */
  crewBytes: 128 * MIB,
};
