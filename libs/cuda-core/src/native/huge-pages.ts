import { roundUp } from '../base/round-up';
import { leftovers } from './leftovers';
import { bindProcessFunction } from './libc';

const HUGE_PAGE_BYTES = 2 * 1024 * 1024;
const PROT_READ_WRITE = 0x3;
const MAP_PRIVATE_ANONYMOUS = process.platform === 'darwin' ? 0x1002 : 0x22;
const MAP_FAILED = -1;
const MADV_DONTNEED = 4;
const MADV_DONTFORK = 10;
const MADV_HUGEPAGE = 14;

type Call = (...args: number[]) => number;

let calls: Record<'mmap' | 'madvise', Call> | undefined;

function system() {
  const range = ['uintptr_t', 'size_t'];
  return (calls ??= {
    mmap: bindProcessFunction<Call>('mmap', 'intptr_t', [...range, 'int', 'int', 'int', 'long']),
    madvise: bindProcessFunction<Call>('madvise', 'int', [...range, 'int']),
  });
}

/**
 * Untouched buffers of one size, which Linux backs with huge pages where it can. They are mapped
 * several at once, because mapping waits for every page fault under way in other threads.
 */
export class HugePages {
  readonly #spare: number[] = [];

  constructor(
    readonly bytes: number,
    private readonly batch: number,
  ) {}

  /** Gives nothing when no memory can be mapped. */
  take(): number | undefined {
    if (this.#spare.length === 0) this.#map();
    return this.#spare.pop();
  }

  /** Gives the pages back to the system, and keeps their addresses for the next taker. */
  giveBack(address: number): void {
    system().madvise(address, this.bytes, MADV_DONTNEED);
    this.#spare.push(address);
  }

  #map(): void {
    const { mmap, madvise } = system();
    const mapped = this.bytes * this.batch + HUGE_PAGE_BYTES;
    const start = mmap(0, mapped, PROT_READ_WRITE, MAP_PRIVATE_ANONYMOUS, -1, 0);
    if (start === MAP_FAILED) return;
    leftovers.add('pages', start, mapped);
    if (process.platform === 'linux') {
      if (this.bytes >= HUGE_PAGE_BYTES) madvise(start, mapped, MADV_HUGEPAGE);
      // After a fork, a write would copy the page, and the device would keep the old one.
      madvise(start, mapped, MADV_DONTFORK);
    }
    const first = roundUp(start, HUGE_PAGE_BYTES);
    for (let i = 0; i < this.batch; i++) this.#spare.push(first + i * this.bytes);
  }
}
