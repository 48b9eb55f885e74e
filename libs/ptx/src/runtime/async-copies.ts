import { locate } from './access';
import type { AccessSite } from './site';
import type { Thread } from './thread';
import { GARBAGE, Segment } from './window';

const Bytes = Uint8Array;

/** A `cp.async` whose data is held back until it is waited for, so that a missing wait shows. */
export interface PendingCopy {
  readonly site: AccessSite;
  readonly address: number;
  readonly data: Uint8Array;
  readonly group: number;
}

/** The sites of one copy instruction. */
export interface CopySites {
  readonly destination: AccessSite;
  readonly source: AccessSite;
  /** Reads a source that is shorter than the destination. */
  readonly sourceByte: AccessSite;
}

/** Starts a copy to shared memory. Bytes after the first `sourceBytes` become zero. */
export function startCopy(
  thread: Thread,
  { destination, source, sourceByte }: CopySites,
  address: number,
  low: number,
  high: number,
  sourceBytes: number,
): void {
  const data = new Bytes(destination.size);
  const site = sourceBytes >>> 0 >= source.size ? source : sourceByte;
  for (let done = 0; done < data.length && done < sourceBytes >>> 0; done += site.size) {
    const offset = locate(thread, site, low, high, done);
    for (let i = 0; i < site.size; i++) data[done + i] = site.window.u8[offset + i];
  }
  const offset = locate(thread, destination, address, Segment.shared, 0);
  destination.window.u8.fill(GARBAGE, offset, offset + data.length);
  (thread.copies ??= []).push({ site: destination, address, data, group: thread.committedGroups });
}

/** Finishes all but the newest `keptGroups` committed groups; with -1, uncommitted copies too. */
export function completeCopies(thread: Thread, keptGroups: number): void {
  const copies = thread.copies ?? [];
  let done = 0;
  for (const { site, address, data, group } of copies) {
    if (group >= thread.committedGroups - keptGroups) break;
    const offset = locate(thread, site, address, Segment.shared, 0);
    site.window.u8.set(data, offset);
    done++;
  }
  thread.copies = done < copies.length ? copies.slice(done) : undefined;
}

/** `cp.async.bulk`, done at once, 16 bytes at a time, between generic addresses. */
export function copyBulk(
  thread: Thread,
  destination: AccessSite,
  source: AccessSite,
  toLow: number,
  toHigh: number,
  fromLow: number,
  fromHigh: number,
  size: number,
): void {
  if (size & 15) {
    const problem = `A bulk copy of ${size >>> 0} bytes is not a multiple of 16`;
    throw thread.fault(source, 'illegal-instruction', problem);
  }
  for (let done = 0; done < size >>> 0; done += 16) {
    const from = locate(thread, source, fromLow, fromHigh, done) >> 2;
    const to = locate(thread, destination, toLow, toHigh, done) >> 2;
    for (let i = 0; i < 4; i++) destination.window.i32[to + i] = source.window.i32[from + i];
  }
}
