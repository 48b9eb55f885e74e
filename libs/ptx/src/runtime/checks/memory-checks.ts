// The checks for races and unwritten memory. They run for every load and store, so their common
// paths are short, allocate nothing, and compare booleans, which V8 tests slowly for truth.
// Wherever they forget something, they can only miss a bug.
import type { KernelFault } from '../../errors';
import { RESERVED_SHARED_BYTES } from '../grid';
import { type AccessSite, Stamp } from '../site';
import type { Thread } from '../thread';
import { hasAcquiredSince } from './access-order';
import * as checkers from './checker';
import type { Checker, Page, Shadow } from './checker';
import { checkFault, describeRace } from './race-faults';

const { PAGE_SHIFT, PLANE } = checkers;
const { threadMask: THREAD, bytesShift: BYTES_SHIFT, strong: STRONG, filled: FILLED } = Stamp;
const BYTES = 15 << BYTES_SHIFT;
const WHOLE = BYTES | FILLED;
const PAGE_MASK = (1 << PAGE_SHIFT) - 1;
/** Where a footprint's bits for writes start. */
const WRITTEN = 1 << (PAGE_SHIFT - 5);
/** A read's result has a bit for each unwritten element, below the number of its fault. */
const ELEMENT_BITS = 8;

/** Checks a read. Gives 0, or what {@link useUnwritten} takes. Stack and parameters have no shadow. */
export function checkRead(
  thread: Thread,
  site: AccessSite,
  offset: number,
  shadow: Shadow | undefined,
): number {
  if (shadow === undefined) return 0;
  const at = (offset + shadow.skew) | 0;
  const page =
    shadow.open[at >> PAGE_SHIFT] ??
    (thread.checker as Checker).open(shadow, at >> PAGE_SHIFT, site);
  let filled = 0;
  if (site.mayRace === true) {
    const { history } = page;
    if (page.used !== undefined) markUsed(thread, site, at, shadow, page, 0);
    if (history !== undefined) {
      if (page.historyEnd === PLANE) page.startReads();
      let cell = (at & (PAGE_MASK - 3)) >> 1;
      let bytes = site.usedBytes << (at & 3);
      filled = FILLED;
      do {
        filled &= readWord(thread, site, offset, shadow, history, cell, bytes & 15);
        cell += 2;
      } while ((bytes >>>= 4) !== 0);
    }
  }
  return filled !== 0 || page.isFilled === true ? 0 : findUnwritten(thread, site, offset, shadow);
}

/** As {@link checkRead}, for the load of an update, whose races are found at its store. */
export function checkPairedRead(
  thread: Thread,
  site: AccessSite,
  offset: number,
  shadow: Shadow,
): number {
  const page = shadow.open[(offset + shadow.skew) >> PAGE_SHIFT];
  return page?.isFilled === true ? 0 : checkRead(thread, site, offset, shadow);
}

/** As {@link checkRead}, for one whole word of shared memory. Most were written before a barrier. */
export function checkSharedWord(
  thread: Thread,
  site: AccessSite,
  offset: number,
  shadow: Shadow,
): number {
  const at = (offset + shadow.skew) | 0;
  const page = shadow.open[at >> PAGE_SHIFT];
  if (page !== undefined && page.historyEnd !== PLANE) {
    const history = page.history as Int32Array;
    const checker = thread.checker as Checker;
    const cell = (at & PAGE_MASK) >> 1;
    const written = history[cell];
    const isSettled = written >= checker.turnStart && written < checker.settled;
    if (isSettled && (history[cell + 1] & WHOLE) === WHOLE) {
      keepReader(checker, shadow, history, cell, site.stamp | thread.id | BYTES);
      return 0;
    }
  }
  return checkRead(thread, site, offset, shadow);
}

/** Keeps the first reader that others may not know of, and the latest. */
function keepReader(
  { now, settled, turnStart }: Checker,
  { since }: Shadow,
  history: Int32Array,
  cell: number,
  stamp: number,
): void {
  const read = history[cell + PLANE];
  const slot = cell + (read < since || (read < settled && read >= turnStart) ? PLANE : 2 * PLANE);
  history[slot] = now;
  history[slot + 1] = stamp;
}

/** Gives 0 unless the history shows that the bytes have been written. */
function readWord(
  thread: Thread,
  site: AccessSite,
  offset: number,
  shadow: Shadow,
  history: Int32Array,
  cell: number,
  bytes: number,
): number {
  const checker = thread.checker as Checker;
  const stamp = site.stamp | thread.id | (bytes << BYTES_SHIFT);
  keepReader(checker, shadow, history, cell, stamp);
  const written = history[cell];
  if (written < shadow.since) return 0;
  if (written >= checker.settled || written < checker.turnStart) {
    compare(thread, site, offset, shadow, history, cell, stamp);
  }
  const writer = history[cell + 1];
  return (writer & stamp & BYTES) === (stamp & BYTES) ? writer & FILLED : 0;
}

/**
 * Checks a write that is about to be made. `unwritten` has a bit for each element that is a copy of
 * unwritten memory. If the result is true, {@link confirmWrite} must follow the write.
 */
export function checkWrite(
  thread: Thread,
  site: AccessSite,
  offset: number,
  shadow: Shadow | undefined,
  unwritten: number,
): boolean {
  if (shadow === undefined) return false;
  const checker = thread.checker as Checker;
  const at = (offset + shadow.skew) | 0;
  let page = shadow.open[at >> PAGE_SHIFT];
  if (page === undefined || (page.history === undefined && checker.hasRoomForHistory)) {
    page = checker.open(shadow, at >> PAGE_SHIFT, site);
  }
  if (page.isFilled === false && site.needed !== 0) findUnwritten(thread, site, offset, shadow);
  if (page.isFilled === false || unwritten !== 0)
    markWritten(site, offset, shadow, page, unwritten);
  if (site.mayRace === false) return false;
  if (page.used !== undefined) markUsed(thread, site, at, shadow, page, WRITTEN);
  const { history } = page;
  if (history === undefined) return checker.conflict !== undefined;
  const { now } = checker;
  const { since } = shadow;
  const own = site.stamp | thread.id | (unwritten === 0 ? FILLED : 0);
  let cell = (at & (PAGE_MASK - 3)) >> 1;
  for (let bytes = site.usedBytes << (at & 3); bytes !== 0; bytes >>>= 4, cell += 2) {
    const stamp = own | ((bytes & 15) << BYTES_SHIFT);
    const isFresh = history[cell] < since && page.historyEnd === PLANE;
    if (!isFresh && meetEarlierUses(thread, site, offset, shadow, page, cell, stamp)) continue;
    history[cell] = now;
    // Threads that write the same value may each read it back.
    history[cell + 1] = checker.conflict === undefined ? stamp : stamp & ~BYTES;
  }
  return checker.conflict !== undefined;
}

/** Compares a write with a word's history. True if the write must stay out of it. */
function meetEarlierUses(
  thread: Thread,
  site: AccessSite,
  offset: number,
  shadow: Shadow,
  page: Page,
  cell: number,
  stamp: number,
): boolean {
  const history = page.history as Int32Array;
  const { settled, turnStart } = thread.checker as Checker;
  let isHidden = false;
  for (let slot = cell; slot < page.historyEnd; slot += PLANE) {
    const time = history[slot];
    if (time < shadow.since || (time < settled && time >= turnStart)) continue;
    // An atomic must not hide a plain write that other threads' atomics may yet race with.
    if (slot === cell) isHidden = (stamp & ~history[slot + 1] & STRONG) !== 0;
    if (time >= turnStart && (history[slot + 1] & THREAD) === thread.id) continue;
    compare(thread, site, offset, shadow, history, slot, stamp);
  }
  return isHidden;
}

/** Ends a write that races. Writing what is already there is a common idiom, and does no harm. */
export function confirmWrite(thread: Thread): void {
  const checker = thread.checker as Checker;
  const { conflict } = checker;
  checker.conflict = undefined;
  if (conflict?.before.some((byte, index) => byte !== conflict.bytes[index]))
    throw conflict.fault();
}

export function useUnwritten(thread: Thread, read: number): never {
  throw (thread.checker as Checker).unwrittenRead(read >> ELEMENT_BITS);
}

function markWritten(
  site: AccessSite,
  offset: number,
  { initialised, window }: Shadow,
  page: Page,
  unwritten: number,
): void {
  if (initialised === undefined) return;
  const { size, elementShift } = site;
  const start = offset - window.first;
  for (let byte = 0; byte < size; byte++) {
    initialised[start + byte] = ~(unwritten >> (byte >> elementShift)) & 1;
  }
  if (unwritten !== 0) page.isFilled = false;
}

/** Strong accesses are how concurrent work communicates, so they leave no footprint. */
function markUsed(
  thread: Thread,
  site: AccessSite,
  at: number,
  shadow: Shadow,
  { used, rivals }: Page,
  half: number,
): void {
  if (site.stamp & STRONG) return;
  const word = half + ((at & PAGE_MASK) >> 5);
  const bits = site.usedBytes << at;
  (used as Int32Array)[word] |= bits;
  if (rivals === undefined || (rivals[word] & bits) === 0) return;
  meetRival(thread, site, at - shadow.skew, shadow, (rivals[word - half] & bits) !== 0);
}

function meetRival(
  thread: Thread,
  site: AccessSite,
  offset: number,
  shadow: Shadow,
  wrote: boolean,
): void {
  if (hasAcquiredSince(thread, 0)) return;
  const footprint = thread.grid.options.checks?.footprint;
  const cause = () => footprint?.blame(shadow.window.base + offset, site.size, site.writes) ?? '';
  raise(thread, site, offset, shadow, wrote, cause);
}

function compare(
  thread: Thread,
  site: AccessSite,
  offset: number,
  shadow: Shadow,
  history: Int32Array,
  slot: number,
  stamp: number,
): void {
  const other = history[slot + 1];
  if ((other & stamp & BYTES) === 0 || (other & stamp & STRONG) !== 0) return;
  const time = history[slot];
  if ((thread.checker as Checker).isBefore(other & THREAD, time, thread)) return;
  meetEarlier(thread, site, offset, shadow, time, other, slot < PLANE);
}

function meetEarlier(
  thread: Thread,
  site: AccessSite,
  offset: number,
  shadow: Shadow,
  time: number,
  stamp: number,
  wrote: boolean,
): void {
  // Cooperative groups keep order in the reserved part by means of their own.
  if (shadow.space === 'shared' && offset < RESERVED_SHARED_BYTES) return;
  const where = thread.grid.program.sites[stamp >>> Stamp.siteShift];
  const earlier = { time, id: stamp & THREAD, wrote, site: where };
  raise(thread, site, offset, shadow, wrote, () =>
    describeRace(thread, thread.checker as Checker, earlier),
  );
}

function raise(
  thread: Thread,
  site: AccessSite,
  offset: number,
  shadow: Shadow,
  otherWrote: boolean,
  cause: () => string,
) {
  const fault = () => checkFault(thread, site, 'race', shadow, offset, cause());
  if (!site.writes || (site.kind.paired && otherWrote)) throw fault();
  const bytes = shadow.window.u8.subarray(offset, offset + site.size);
  (thread.checker as Checker).conflict ??= { bytes, before: bytes.slice(), fault };
}

/** An element counts as written if any of it is, because compilers merge neighbouring loads. */
function findUnwritten(thread: Thread, site: AccessSite, offset: number, shadow: Shadow): number {
  const { size, elementShift } = site;
  const initialised = shadow.initialised as Uint8Array;
  const start = offset - shadow.window.first;
  let unwritten = (1 << (size >> elementShift)) - 1;
  for (let byte = 0; byte < size && unwritten !== 0; byte++) {
    if (initialised[start + byte] !== 0) unwritten &= ~(1 << (byte >> elementShift));
  }
  if (unwritten === 0 || !site.kind.traced) return unwritten;
  return traceUnwritten(thread, site, offset, shadow, unwritten);
}

function traceUnwritten(
  thread: Thread,
  site: AccessSite,
  offset: number,
  shadow: Shadow,
  unwritten: number,
): number {
  const cause = 'nothing has written it yet, or only a copy of unwritten memory';
  const fault = (): KernelFault => checkFault(thread, site, 'uninitialised', shadow, offset, cause);
  if (unwritten & site.needed) throw fault();
  return ((thread.checker as Checker).rememberUnwritten(fault) << ELEMENT_BITS) | unwritten;
}
