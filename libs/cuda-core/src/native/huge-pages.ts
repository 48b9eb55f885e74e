import { bindProcessFunction } from './libc';

const HUGE_PAGE_BYTES = 2 * 1024 * 1024;
const PROT_READ_WRITE = 0x3;
const MAP_PRIVATE_ANONYMOUS = 0x22;
const MAP_FAILED = -1;
const MADV_DONTFORK = 10;
const MADV_HUGEPAGE = 14;

type Call = (...args: number[]) => number;

let calls: Record<'mmap' | 'munmap' | 'madvise', Call> | undefined;

function system() {
  const range = ['uintptr_t', 'size_t'];
  return (calls ??= {
    mmap: bindProcessFunction<Call>('mmap', 'intptr_t', [...range, 'int', 'int', 'int', 'long']),
    munmap: bindProcessFunction<Call>('munmap', 'int', range),
    madvise: bindProcessFunction<Call>('madvise', 'int', [...range, 'int']),
  });
}

/** Untouched memory that Linux backs with huge pages where it can. */
export class HugePages {
  readonly address: number;

  private constructor(
    private readonly start: number,
    private readonly mapped: number,
  ) {
    this.address = Math.ceil(start / HUGE_PAGE_BYTES) * HUGE_PAGE_BYTES;
  }

  /** Gives nothing on other systems, or when no memory can be mapped. */
  static map(bytes: number): HugePages | undefined {
    if (process.platform !== 'linux') return undefined;
    const { mmap, madvise } = system();
    const mapped = bytes + HUGE_PAGE_BYTES;
    const start = mmap(0, mapped, PROT_READ_WRITE, MAP_PRIVATE_ANONYMOUS, -1, 0);
    if (start === MAP_FAILED) return undefined;
    madvise(start, mapped, MADV_HUGEPAGE);
    // After a fork, a write would copy the page, and the device would keep the old one.
    madvise(start, mapped, MADV_DONTFORK);
    return new HugePages(start, mapped);
  }

  unmap(): void {
    system().munmap(this.start, this.mapped);
  }
}
