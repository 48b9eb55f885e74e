import { freemem, totalmem } from 'node:os';
import { roundUp } from '../base/round-up';
import { leftovers } from './leftovers';
import { MADV_DONTNEED, MAP_FAILED, paging, PROT_READ_WRITE } from './paging';

const HUGE_PAGE_BYTES = 2 * 1024 * 1024;
const MAP_PRIVATE_ANONYMOUS = process.platform === 'darwin' ? 0x1002 : 0x22;
const MADV_DONTFORK = 10;
const MADV_HUGEPAGE = 14;
export const MADV_POPULATE_WRITE = 23;

/** The memory that this process could still take, within its container's limit. The page cache counts as free. */
export function availableHostBytes(): number {
  const limit = process.constrainedMemory() || Infinity;
  // Other systems count their caches as used.
  const free = process.platform === 'linux' ? freemem() : totalmem();
  return Math.max(0, Math.min(free, limit - process.memoryUsage.rss()));
}

/** `copies` and `small copies` may be pinned, and only the first is worth huge pages. */
type Use = 'copies' | 'small copies' | 'stacks';

/** Untouched memory that starts on a huge page. */
export class Pages {
  readonly address: number;

  /** Gives nothing when no memory can be mapped. */
  static map(bytes: number, use: Use): Pages | undefined {
    const { mmap, madvise } = paging();
    const mapped = bytes + HUGE_PAGE_BYTES;
    const start = mmap(0, mapped, PROT_READ_WRITE, MAP_PRIVATE_ANONYMOUS, -1, 0);
    if (start === MAP_FAILED) return undefined;
    leftovers.add('pages', start, mapped);
    const pages = new Pages(start, mapped);
    if (process.platform === 'linux') {
      // A last huge page that is only partly used would take more than was asked for.
      if (use === 'copies') madvise(pages.address, bytes, MADV_HUGEPAGE);
      // After a fork, a write would copy the page, and the device would keep the old one. Stacks
      // must stay, since glibc visits every thread's in the child.
      if (use !== 'stacks') madvise(start, mapped, MADV_DONTFORK);
    }
    return pages;
  }

  private constructor(
    private readonly start: number,
    private readonly mapped: number,
  ) {
    this.address = roundUp(start, HUGE_PAGE_BYTES);
  }

  unmap(): void {
    leftovers.delete('pages', this.start);
    paging().munmap(this.start, this.mapped);
  }
}

/**
 * Untouched buffers of one size. They are mapped
 * several at once, because mapping waits for every page fault under way in other threads.
 */
export class PagePool {
  readonly #spare: number[] = [];

  constructor(
    readonly bytes: number,
    private readonly batch: number,
    private readonly use: Use,
  ) {}

  /** Gives nothing when no memory can be mapped. */
  take(): number | undefined {
    if (this.#spare.length === 0) this.#map();
    return this.#spare.pop();
  }

  /** Gives the pages back to the system, and keeps their addresses for the next taker. */
  giveBack(address: number): void {
    paging().madvise(address, this.bytes, MADV_DONTNEED);
    this.#spare.push(address);
  }

  #map(): void {
    const { bytes, batch } = this;
    const pages = Pages.map(bytes * batch, this.use);
    for (let i = 0; pages && i < batch; i++) this.#spare.push(pages.address + i * bytes);
  }
}
