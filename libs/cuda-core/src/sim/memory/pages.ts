import { roundUp } from '../../base/round-up';
import { leftovers } from '../../native/leftovers';
import { libc } from '../../native/libc';
import {
  MADV_DONTNEED,
  MAP_FAILED,
  MAP_SHARED,
  paging,
  PROT_READ_WRITE,
} from '../../native/paging';

// MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE: an 80 GiB device must fit on a small machine.
const MAP_FLAGS = process.platform === 'darwin' ? 0x1042 : 0x4022;
const MAP_FIXED = 0x10;

/** Unused addresses after each mapping, so that an overrun does not land in a neighbour. */
const GUARD_BYTES = 64 * 1024;
/** More than any process can map, and small enough not to wrap as a `size_t`. */
const MAX_MAPPING_BYTES = 2 ** 48;
const QUARANTINE_MAPPINGS = 1024;
const QUARANTINE_BYTES = 2 ** 38;

interface Retired {
  readonly address: number;
  readonly bytes: number;
  readonly onReuse: () => void;
}

// Shared by every simulator of the thread, so that the bound holds however many are made.
const quarantine: Retired[] = [];
let quarantinedBytes = 0;

/** Reserves native memory that takes no room until it is written. Undefined if the host refuses. */
export function mapPages(bytes: number): number | undefined {
  if (bytes > MAX_MAPPING_BYTES) return undefined;
  const address = paging().mmap(0, bytes + GUARD_BYTES, PROT_READ_WRITE, MAP_FLAGS, -1, 0);
  if (address === MAP_FAILED) return undefined;
  leftovers.add('pages', address, bytes + GUARD_BYTES);
  return address;
}

/** Zeroes part of {@link mapPages}'s memory without touching its whole pages. */
export function zeroPages(address: number, bytes: number): void {
  const head = Math.min(bytes, roundUp(address, GUARD_BYTES) - address);
  const whole = bytes - head - ((bytes - head) % GUARD_BYTES);
  libc().memset(address, 0, head);
  if (whole > 0) unmapFileAt(address + head, whole);
  libc().memset(address + head + whole, 0, bytes - head - whole);
}

/** Puts a file in the place of pages from {@link mapPages}. Returns whether the host allowed it. */
export function mapFileAt(address: number, bytes: number, fd: number): boolean {
  return (
    paging().mmap(address, bytes, PROT_READ_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) !== MAP_FAILED
  );
}

export function unmapFileAt(address: number, bytes: number): void {
  paging().mmap(address, bytes, PROT_READ_WRITE, MAP_FLAGS | MAP_FIXED, -1, 0);
}

/**
 * Gives memory back to the host, but keeps its addresses out of use for a while so that a use after
 * free is recognised. `onReuse` runs when that ends.
 */
export function retirePages(address: number, bytes: number, onReuse: () => void): void {
  paging().madvise(address, bytes, MADV_DONTNEED);
  quarantine.push({ address, bytes, onReuse });
  quarantinedBytes += bytes;
  while (quarantine.length > QUARANTINE_MAPPINGS || quarantinedBytes > QUARANTINE_BYTES) {
    const [oldest] = quarantine.splice(0, 1);
    quarantinedBytes -= oldest.bytes;
    oldest.onReuse();
    leftovers.delete('pages', oldest.address);
    paging().munmap(oldest.address, oldest.bytes + GUARD_BYTES);
  }
}
