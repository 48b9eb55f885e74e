import { availableParallelism } from 'node:os';

const MIB = 1024 * 1024;
/** Two cores are left for the event loop and the driver. */
const readers = Math.max(2, Math.min(14, availableParallelism() - 2));

/** The sizes of the transfer engine. Pinning costs 0.5 ms per MiB, which keeps the ring small. */
export const tuning = {
  /** Threads that read one file at once. */
  readers,
  slotBytes: 2 * MIB,
  /** One being filled and one being copied, for each reader. */
  slots: Math.max(8, 2 * readers),
  smallSlotBytes: 64 * 1024,
  smallSlots: 32,
  /** Host copies up to this size are quicker on the calling thread. */
  inlineCopyBytes: 256 * 1024,
  /** Host copies given to libuv at once: enough to keep it busy, too few to hold up other users. */
  threadedCopies: 8,
};
