import { type ByteRange, padded, sumOf } from '../range';
import type { DeviceCache } from './device-cache';
import type { Block } from './device-heap';
import { Evictable } from './eviction-order';
import type { Loan } from './loan';
import { RangeTree } from './range-tree';

/** All memory that entries take, the part that cannot be evicted now, and the part that is pinned. */
type Measure = 'used' | 'held' | 'pinned';

const NO_BLOCKS: readonly Block[] = [];

/** A range of a model that has memory on one device. */
export class Entry extends Evictable implements ByteRange {
  // What a lookup reads lies together, since among millions each line of the CPU's cache is a miss.
  /** Whether its bytes have arrived. */
  resident = false;
  /** What lookups slice. It is made by the first one, since most ranges are never looked up. */
  loan: Loan | undefined = undefined;
  readonly offset: number;
  readonly bytes: number;
  /** The memory that it covers. */
  readonly size: number;
  /**
   * Where it starts in its heap. Starting as a small integer would make V8 rebuild every entry when
   * the first position passes 2^31.
   */
  position = NaN;
  /** The physical memory that it lies in. */
  blocks = NO_BLOCKS;
  /** Set while they are on their way. It never rejects. */
  loading: Promise<unknown> | undefined = undefined;
  /** The pins, leases, requests and copies that need it. */
  holds = 0;
  pins = 0;
  /** Whether it stays, until evicted, when nothing needs it. */
  cached = false;
  /** Whether it is in the index. One that is not lives on only for queued work. */
  listed = true;
  /** False if no earlier entry can share a byte with it. */
  mayOverlap = true;
  /** The entry whose memory it was made in, if it lies aligned in one. */
  outer: Entry | undefined = undefined;
  overlay: Overlay | undefined = undefined;
  readonly cache: DeviceCache;
  /** Orders entries by age. One is filled only from older ones. */
  readonly serial: number;

  constructor(cache: DeviceCache, { offset, bytes }: ByteRange, serial: number) {
    super();
    this.offset = offset;
    this.bytes = bytes;
    this.size = padded(bytes);
    this.cache = cache;
    this.serial = serial;
  }

  get key(): string {
    return `${this.cache.id} ${this.offset}`;
  }

  /** Enters or leaves a measure, and gives the change in it. */
  count(measure: Measure, sign: 1 | -1): number {
    return sign * (this.overlay ? this.overlay.count(measure, this, sign) : this.size);
  }

  /** A new loan of a range inside it. */
  borrow({ offset, bytes }: ByteRange): Loan {
    return this.blocks[0].borrow(this.position + offset - this.offset, bytes);
  }

  get address(): bigint {
    const { memory, base } = this.blocks[0].reservation;
    return memory.address + BigInt(this.position - base);
  }

  /** Its place in its heap. */
  get extent(): ByteRange {
    return { offset: this.position, bytes: this.size };
  }
}

/** Entries that lie in one another's memory, which must be counted and freed only once. */
export class Overlay {
  readonly #extents = { used: new RangeTree(), held: new RangeTree(), pinned: new RangeTree() };

  constructor(first: Entry) {
    this.count('used', first, 1);
    if (first.holds > 0) this.count('held', first, 1);
    if (first.pins > 0) this.count('pinned', first, 1);
  }

  /** Adds an entry to a measure or takes it out, and gives the bytes that no other covers there. */
  count(measure: Measure, entry: Entry, sign: 1 | -1): number {
    const extents = this.#extents[measure];
    if (sign < 0) extents.delete(entry.extent);
    const bytes = sumOf(extents.gapsIn(entry.extent), (gap) => gap.bytes);
    if (sign > 0) extents.add(entry.extent);
    return bytes;
  }

  /** The parts of a former entry's memory that no other uses. */
  unusedIn(entry: Entry): ByteRange[] {
    return this.#extents.used.gapsIn(entry.extent);
  }
}
