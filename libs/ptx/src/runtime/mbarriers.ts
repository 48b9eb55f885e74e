// An mbarrier is an opaque 64-bit word. Here its low word has the pending count (20 bits) and the
// low 12 bits of the expected count; its high word has the other 8, the bytes still to arrive
// (21 bits), and on top the phase's parity.
import { highWord } from '../numeric/globals';
import type { Window } from './window';

const COUNT_MASK = 0xfffff;
const BYTES_MASK = 0x1fffff;

function store(
  { i32 }: Window,
  offset: number,
  pending: number,
  expected: number,
  bytes: number,
  parity: number,
): void {
  i32[offset >> 2] = (pending & COUNT_MASK) | (expected << 20);
  i32[(offset >> 2) + 1] = ((expected >> 12) & 0xff) | ((bytes & BYTES_MASK) << 8) | (parity << 31);
}

export function initialiseMbarrier(window: Window, offset: number, count: number): void {
  store(window, offset, count, count, 0, 0);
}

/**
 * Arrives `arrivals` times, of which `drops` leave for good, and expects `bytes` more bytes.
 * Returns the state from before, which is the token to wait with.
 */
export function updateMbarrier(
  window: Window,
  offset: number,
  arrivals: number,
  drops: number,
  bytes: number,
): number {
  const low = window.i32[offset >> 2];
  const high = window.i32[(offset >> 2) + 1];
  const pending = (low & COUNT_MASK) - arrivals;
  const expected = ((low >>> 20) | ((high & 0xff) << 12)) - drops;
  const awaited = ((high >> 8) + bytes) & BYTES_MASK;
  if (pending === 0 && awaited === 0) store(window, offset, expected, expected, 0, ~high >>> 31);
  else store(window, offset, pending, expected, awaited, high >>> 31);
  highWord[0] = high;
  return low;
}

/** Whether the phase with the given parity is over. */
export function hasPhaseEnded(window: Window, offset: number, parity: number): boolean {
  return window.i32[(offset >> 2) + 1] >>> 31 !== (parity & 1);
}

export function pendingArrivals(stateLow: number): number {
  return stateLow & COUNT_MASK;
}
