import { roundUp } from '../../base/round-up';
import { leftovers } from '../../native/leftovers';
import { bindProcessFunction, libc } from '../../native/libc';

const PROT_READ_WRITE = 0x3;
// MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE: an 80 GiB device must fit on a small machine.
const MAP_FLAGS = process.platform === 'darwin' ? 0x1042 : 0x4022;
const MAP_SHARED = 0x1;
const MAP_FIXED = 0x10;
const MADV_DONTNEED = 4;

/** Unused addresses after each mapping, so that an overrun does not land in a neighbour. */
const GUARD_BYTES = 64 * 1024;
/** More than any process can map, and small enough not to wrap as a `size_t`. */
const MAX_MAPPING_BYTES = 2 ** 48;
const QUARANTINE_MAPPINGS = 1024;
const QUARANTINE_BYTES = 2 ** 38;

interface Paging {
  mmap(at: number, bytes: number, protection: number, flags: number, fd: number, from: 0): number;
  munmap(address: number, bytes: number): number;
  madvise(address: number, bytes: number, advice: number): number;
}

interface Retired {
  readonly address: number;
  readonly bytes: number;
  readonly onReuse: () => void;
}

let bound: Paging | undefined;

// Shared by every simulator of the thread, so that the bound holds however many are made.
const quarantine: Retired[] = [];
let quarantinedBytes = 0;

function paging(): Paging {
  const range = ['uintptr_t', 'size_t'];
  return (bound ??= {
    mmap: bindProcessFunction('mmap', 'intptr_t', [...range, 'int', 'int', 'int', 'int64_t']),
    munmap: bindProcessFunction('munmap', 'int', range),
    madvise: bindProcessFunction('madvise', 'int', [...range, 'int']),
  });
}

/** Reserves native memory that takes no room until it is written. Undefined if the host refuses. */
export function mapPages(bytes: number): number | undefined {
  if (bytes > MAX_MAPPING_BYTES) return undefined;
  const address = paging().mmap(0, bytes + GUARD_BYTES, PROT_READ_WRITE, MAP_FLAGS, -1, 0);
  if (address === -1) return undefined;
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
  return paging().mmap(address, bytes, PROT_READ_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) !== -1;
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
