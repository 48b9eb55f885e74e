// Faulty behaviour. Calls to these are generated only for a launch that asks for the defect.
import type { Thread } from './thread';

const TWO_32 = 2 ** 32;
const UPDATES_PER_LOSS = 61;

/** The high word of an address whose offset in its allocation has been cut to 32 bits. */
export function cutAddress({ grid }: Thread, low: number, high: number): number {
  const address = high * TWO_32 + (low >>> 0);
  const allocation = grid.options.memory.nearest(address);
  const offset = allocation ? address - allocation.base : -1;
  return allocation && offset >= 0 && offset < allocation.length
    ? high - ((offset / TWO_32) | 0)
    : high;
}

export function losesUpdate({ grid }: Thread): boolean {
  return ++grid.atomicUpdates % UPDATES_PER_LOSS === 0;
}
