import type { Handle } from '../../driver/abi';
import type { MemoryNote } from '../../driver/seam';
import { libc } from '../../native/libc';
import type { Machine } from '../machine';
import type { Allocation } from './allocation';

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
  else if (note === 'returned') memory.giveBackBorrowed(address, bytes);
  else if (note === 'lent') {
    // Another thread's writes cannot be seen from here, so all of it counts as written.
    const lent = memory.find(address);
    if (lent?.shadow) libc().memset(lent.shadow + address - lent.address, 1, bytes);
  } else {
    const allocation = memory.find(address) as Allocation;
    const start = () => memory.resize(allocation, bytes);
    allocation.spare = note === 'idle';
    if (stream === 0) start();
    else machine.enqueue(machine.stream(stream), { kind: 'bookkeeping', name: 'a reuse', start });
  }
}
