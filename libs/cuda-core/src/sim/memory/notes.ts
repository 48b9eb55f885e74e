import type { Handle } from '../../driver/abi';
import type { MemoryNote } from '../../driver/seam';
import type { Machine } from '../machine';

/** Keeps the simulator's checks exact for memory that changes hands with no driver call. */
export function noteMemory(
  machine: Machine,
  note: MemoryNote,
  address: number,
  bytes: number,
  stream: Handle,
): void {
  const { memory } = machine;
  if (note === 'borrowed') memory.borrow(address, bytes, machine.streams.get(stream).context.home);
  else memory.giveBackBorrowed(address, bytes);
}
