import { type CopySites, piece, readPart, writePiece } from './pieces';
import type { AccessSite } from './site';
import type { Thread } from './thread';
import { GARBAGE, Segment } from './window';

const GARBAGE_WORD = (GARBAGE * 0x01010101) | 0;

/** A `cp.async` whose data is held back until it is waited for, so that a missing wait shows. */
export interface PendingCopy {
  readonly site: AccessSite;
  readonly address: number;
  readonly data: readonly number[];
  readonly unwritten: number;
  readonly group: number;
}

/** Starts a copy to shared memory. Bytes after the first `sourceBytes` become zero. */
export function startCopy(
  thread: Thread,
  sites: CopySites,
  address: number,
  low: number,
  high: number,
  sourceBytes: number,
): void {
  const site = sites.destination;
  const unwritten = readPart(thread, sites, low, high, 0, sourceBytes >>> 0, 0);
  const data = [piece[0], piece[1], piece[2], piece[3]];
  piece[0] = piece[1] = piece[2] = piece[3] = GARBAGE_WORD;
  writePiece(thread, site, address, Segment.shared, 0, (1 << (site.size >> 2)) - 1);
  (thread.copies ??= []).push({ site, address, data, unwritten, group: thread.committedGroups });
}

/** Finishes all but the newest `keptGroups` committed groups; with -1, uncommitted copies too. */
export function completeCopies(thread: Thread, keptGroups: number): void {
  const copies = thread.copies ?? [];
  let done = 0;
  for (const { site, address, data, unwritten, group } of copies) {
    if (group >= thread.committedGroups - keptGroups) break;
    for (let word = 0; word < 4; word++) piece[word] = data[word];
    writePiece(thread, site, address, Segment.shared, 0, unwritten);
    done++;
  }
  thread.copies = done < copies.length ? copies.slice(done) : undefined;
}
