import type { Span } from '../engine/memory/queued-writes';
import { type Read, sharesOf } from './file-reader';
import type { Chunk, SlotCopy } from './inbound';
import type { Queued, Share, ThreadPool } from './thread-pool';
import type { Done } from './transfer';
import { tuning } from './tuning';

/** Bounds what one chunk adds to the driver's queue. */
const MAX_PIECES = 64;

export interface CheckedRange {
  fd: number;
  fileOffset: number;
  into: Span;
}

/** Pieces of files, packed into one slot. The addresses of its reads count from the slot's. */
class FileChunk implements Chunk {
  bytes = 0;
  readonly copies: SlotCopy[] = [];
  readonly #reads: Read[] = [];
  #lastRoot: unknown;

  constructor(
    private readonly threads: ThreadPool,
    private readonly mergeGap: number,
  ) {}

  /** Takes what fits of a range from `skip` on, and gives the count. */
  add({ fd, fileOffset: start, into }: CheckedRange, skip: number): number {
    const read = this.#reads.at(-1);
    const copy = this.copies.at(-1);
    if (Math.max(this.#reads.length, this.copies.length) === MAX_PIECES) return 0;
    const fileOffset = start + skip;
    const gap = read ? fileOffset - read.fileOffset - read.bytes : -1;
    const merged = read?.fd === fd && gap >= 0 && gap <= this.mergeGap;
    const at = this.bytes + (merged ? gap : 0);
    const bytes = Math.min(into.bytes - skip, tuning.slotBytes - at);
    if (bytes <= 0) return 0;

    if (merged) read.bytes += gap + bytes;
    else this.#reads.push({ fd, fileOffset, bytes, address: at });
    const pointer = into.pointer + skip;
    const { root } = into.allocation;
    const touches = copy && copy.at + copy.bytes === at && copy.pointer + copy.bytes === pointer;
    if (touches && root === this.#lastRoot) copy.bytes += bytes;
    else this.copies.push({ at, pointer, bytes });
    this.#lastRoot = root;
    this.bytes = at + bytes;
    return bytes;
  }

  fill(address: number, done: Done): Queued {
    return this.threads.run(this.#readsInto(address), done);
  }

  fillSync(address: number): void {
    for (const share of this.#readsInto(address)) share.runHere();
  }

  #readsInto(slot: number): Share[] {
    const reads = this.#reads.map((read) => ({ ...read, address: slot + read.address }));
    return sharesOf(reads, tuning.stagedReadBytes);
  }
}

/** Cuts large ranges and packs small ones into chunks, merging reads and copies that touch. */
export function* fileChunks(
  ranges: readonly CheckedRange[],
  threads: ThreadPool,
  mergeGap: number,
  totals: { bytesRead: number },
): Generator<Chunk, undefined> {
  let chunk = new FileChunk(threads, mergeGap);
  for (const range of ranges) {
    for (let taken = 0; taken < range.into.bytes;) {
      const added = chunk.add(range, taken);
      taken += added;
      if (added > 0) continue;
      totals.bytesRead += chunk.bytes;
      yield chunk;
      chunk = new FileChunk(threads, mergeGap);
    }
  }
  totals.bytesRead += chunk.bytes;
  if (chunk.bytes > 0) yield chunk;
}
