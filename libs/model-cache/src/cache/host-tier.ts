import { ALIGNMENT, type ByteRange, endOf, padded } from '../range';
import type { Loan } from './loan';
import { Evictable, EvictionOrder } from './eviction-order';
import type { Hole } from './free-space';
import type { HostCache } from './host-cache';
import type { HostClaim } from './host-claim';
import { HostHeap, type Place, type Slab, SLAB_BYTES } from './host-heap';
import { SortedList } from './sorted-list';

/** A range of a model that has pinned memory, contiguous and aligned as on a device. */
export class HostEntry extends Evictable implements ByteRange, Place {
  readonly size: number;
  readonly slab: Slab;
  readonly position: number;
  /** Whether its bytes have arrived. */
  resident = false;
  /** Set while they are on their way. */
  loading: Promise<void> | undefined = undefined;
  /** The leases, reads and copies that need it. Whoever makes it has the first. */
  holds = 1;
  leases = 0;

  constructor(
    readonly cache: HostCache,
    readonly offset: number,
    readonly bytes: number,
    { slab, position }: Place,
  ) {
    super();
    this.size = padded(bytes);
    this.slab = slab;
    this.position = position;
  }

  get key(): string {
    return `${this.cache.model.id} ${this.offset}`;
  }

  /** Where a byte of the model lies in its slab. */
  at(offset: number): number {
    return this.position - this.slab.base + offset - this.offset;
  }

  /** A new loan of a range inside it, once it is resident. */
  borrow({ offset, bytes }: ByteRange): Loan {
    return this.slab.memory?.borrow(this.at(offset), this.at(offset) + bytes) as Loan;
  }
}

/** The pinned memory that some caches share, and the choice of what to evict from it. */
export class HostTier {
  readonly heap: HostHeap;
  readonly caches = new Set<HostCache>();
  /** The claims that have room. */
  readonly claims = new Set<HostClaim>();
  /** How many reads, copies and disposed leases hold entries. Each will end by itself. */
  work = 0;
  /** The waits of claims for that work, which reads in the background give way to. */
  readonly waits = new Set<Promise<unknown>>();
  /** The size of the entries that have leases. */
  leasedBytes = 0;
  readonly #order: EvictionOrder<HostEntry>;
  readonly #byPosition = new SortedList<HostEntry>();
  #release: { promise: Promise<void>; resolve(): void } | undefined;

  constructor(readonly given: number) {
    this.heap = new HostHeap(Math.floor(given / ALIGNMENT) * ALIGNMENT);
    this.#order = new EvictionOrder(this.heap.limit);
  }

  /**
   * Makes an entry for all of `ranges[index]`, evicting and growing as needed. A new slab is cut to fit
   * the ranges that follow too, so that a batch wastes nothing.
   */
  placeWhole(cache: HostCache, ranges: readonly ByteRange[], index: number): HostEntry | undefined {
    const { heap } = this;
    const { offset, bytes } = ranges[index];
    const size = padded(bytes);
    for (;;) {
      const place = heap.take(size);
      if (place) return this.#add(new HostEntry(cache, offset, bytes, place));
      const { room } = heap;
      if (room >= size) this.#growFor(ranges, index, room);
      else if (!heap.trim() && !this.#evictFor(size, true)) return undefined;
    }
  }

  /** The same for as much of its start as finds room, which spares more useful entries and old slabs. */
  placeStart(cache: HostCache, ranges: readonly ByteRange[], index: number): HostEntry | undefined {
    const { heap } = this;
    const { offset, bytes } = ranges[index];
    let size = Math.min(padded(bytes), 2 * SLAB_BYTES);
    let place = heap.take(size);
    if (!place) {
      const { largestHole } = heap;
      const room = Math.min(heap.room, heap.slack);
      if (room >= size && size >= bytes) this.#growFor(ranges, index, room);
      else if (room > 0) heap.grow((size = Math.min(size, room)), room, false);
      else if (largestHole >= size / 8) size = largestHole;
      else size = Math.min(size, this.#evictFor(size, false)?.bytes ?? largestHole);
      place = size > 0 ? heap.take(size) : undefined;
    }
    return place && this.#add(new HostEntry(cache, offset, Math.min(bytes, size), place));
  }

  /** Cuts an idle entry around a range that lies aligned in it, and gives the piece with that range. */
  cut(outer: HostEntry, { offset, bytes }: ByteRange): HostEntry {
    const { cache, slab, uses } = outer;
    const bounds = [
      outer.offset,
      offset,
      Math.min(offset + padded(bytes), endOf(outer)),
      endOf(outer),
    ];
    this.remove(outer);
    const pieces = bounds.slice(1).map((end, i) => {
      const [start, length] = [bounds[i], end - bounds[i]];
      if (length === 0 || cache.index.find(start, length)?.bytes === length) return undefined;
      const place = { slab, position: outer.position + start - outer.offset };
      this.heap.takeAt(place, padded(length));
      const piece = this.#add(new HostEntry(cache, start, length, place));
      Object.assign(piece, { resident: true, uses });
      this.letGo(piece, false);
      return piece;
    });
    return pieces[1] as HostEntry;
  }

  /** Resolves when a lease or some work next gives up its entries. */
  nextRelease(): Promise<void> {
    if (!this.#release) {
      let resolve!: () => void;
      this.#release = { promise: new Promise((settle) => (resolve = settle)), resolve };
    }
    return this.#release.promise;
  }

  released(): void {
    this.#release?.resolve();
    this.#release = undefined;
  }

  hold(entry: HostEntry): void {
    if (entry.holds++ === 0) this.#order.delete(entry);
  }

  /** `used` counts a use. An entry whose bytes never arrived goes with its last hold. */
  letGo(entry: HostEntry, used: boolean): void {
    if (--entry.holds > 0) return;
    if (!entry.resident) return void this.remove(entry);
    if (used || entry.uses === 0) this.#order.use(entry);
    this.#order.add(entry);
  }

  /** Holds entries until some work has settled. */
  holdDuring(entries: Iterable<HostEntry>, work: Promise<unknown>, used: boolean): void {
    const held = [...entries];
    for (const entry of held) this.hold(entry);
    const end = () => {
      for (const entry of held) this.letGo(entry, used);
      this.work--;
      this.released();
    };
    this.work++;
    work.then(end, end);
  }

  /** Evicts all that it can, and gives up the slabs that this empties. */
  clear(): void {
    for (let entry; (entry = this.#order.next());) this.remove(entry);
    this.heap.trim();
  }

  /** For an entry that nothing holds. Gives the hole that it leaves. */
  remove(entry: HostEntry): Hole {
    if (entry.list) this.#order.delete(entry);
    this.#byPosition.delete(entry.position, entry);
    entry.cache.index.delete(entry);
    entry.cache.bytes -= entry.size;
    return this.heap.give(entry, entry.size);
  }

  #add(entry: HostEntry): HostEntry {
    this.#byPosition.add(entry.position, entry);
    entry.cache.index.add(entry);
    entry.cache.bytes += entry.size;
    return entry;
  }

  #growFor(ranges: readonly ByteRange[], index: number, room: number): void {
    let bytes = padded(ranges[index].bytes);
    while (++index < ranges.length) {
      const more = bytes + padded(ranges[index].bytes);
      if (more > Math.min(room, SLAB_BYTES)) break;
      bytes = more;
    }
    this.heap.grow(bytes, room, index === ranges.length);
  }

  /**
   * Evicts the least useful entry, and then its neighbours until the hole is as large as `size` or can
   * grow no more. Unless it is `forced`, it spares those that are more useful.
   */
  #evictFor(size: number, forced: boolean): Hole | undefined {
    const first = this.#order.next();
    const mayGo = (entry: HostEntry | undefined) =>
      entry?.list && entry.slab === first?.slab && (forced || entry.uses <= first.uses);
    let hole: Hole | undefined;
    for (let entry = first; entry;) {
      this.#order.noteEviction(entry);
      hole = this.remove(entry);
      if (hole.bytes >= size) break;
      const sides = [
        this.#byPosition.atOrAfter(hole.start),
        this.#byPosition.atOrBefore(hole.start),
      ];
      entry = sides.find(mayGo);
    }
    return hole;
  }
}
