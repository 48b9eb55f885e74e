import { bindProcessFunction } from './libc';

export const PROT_READ_WRITE = 0x3;
export const MAP_SHARED = 0x1;
export const MAP_FAILED = -1;
export const MADV_DONTNEED = 4;

interface Paging {
  mmap(at: number, bytes: number, protection: number, flags: number, fd: number, from: 0): number;
  munmap(address: number, bytes: number): number;
  madvise(address: number, bytes: number, advice: number): number;
}

let bound: Paging | undefined;

/** The system's calls that map and unmap memory. */
export function paging(): Paging {
  const range = ['uintptr_t', 'size_t'];
  return (bound ??= {
    mmap: bindProcessFunction('mmap', 'intptr_t', [...range, 'int', 'int', 'int', 'int64_t']),
    munmap: bindProcessFunction('munmap', 'int', range),
    madvise: bindProcessFunction('madvise', 'int', [...range, 'int']),
  });
}
