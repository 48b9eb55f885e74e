import { isMainThread } from 'node:worker_threads';
import { bindProcessFunction } from './libc';

const DESCRIPTORS = 512;

interface Dup2 {
  async(from: number, to: number, done: () => void): void;
}

/**
 * Linux doubles a process's table of descriptors as it fills, and with several threads the call that
 * does so stalls for 10 to 30 ms. The driver all but fills the first 64, which would leave the stall to
 * the first file read. A `dup2` that fails for want of a source grows the table and does nothing else.
 */
export function growDescriptorTableInBackground(): void {
  // A worker may be torn down with the call still pending.
  if (!isMainThread) return;
  const dup2 = bindProcessFunction<Dup2>('dup2', 'int', ['int', 'int']);
  dup2.async(-1, DESCRIPTORS - 1, () => undefined);
}
