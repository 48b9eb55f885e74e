import {
  type Context,
  type Mapping,
  type Owned,
  type PhysicalMemory,
  roundUp,
  u8,
  type VirtualArray,
} from '@warpline/cuda-core';
import { sumOf } from '../range';
import type { Entry } from './entry';
import { FreeSpace } from './free-space';
import type { Loan } from './loan';
import { SortedList } from './sorted-list';

/** The most that is mapped ahead of need. */
const LARGEST_SPARE = 64 * 2 ** 20;

/** Addresses that were reserved together. Blocks are mapped into them from the bottom up. */
interface Reservation {
  readonly memory: VirtualArray<'u8'>;
  /** Where it starts on the heap's line of positions, on which no two touch. */
  readonly base: number;
  /** The first position that has never been mapped. */
  top: number;
  blocks: number;
}

/** One physical allocation, mapped. It goes back to the driver when no entry lies in it. */
export class Block {
  readonly entries = new Set<Entry>();
  /** Saves an array for each entry that lies in no other block. */
  readonly alone: readonly Block[] = [this];
  /** How many of its entries may be evicted, and what evicting them would lose. */
  idleEntries = 0;
  worth = 0;
  /** Another process may be reading it, so none of it may be reused. */
  exported = false;

  constructor(
    readonly reservation: Reservation,
    readonly position: number,
    readonly bytes: number,
    readonly physical: PhysicalMemory,
    readonly mapping: Mapping,
  ) {}

  /** A loan of bytes that start in it. They may run on into the blocks after it. */
  borrow(position: number, bytes: number): Loan {
    const { memory, base } = this.reservation;
    return memory.borrow(position - base, position - base + bytes);
  }
}

/** What a heap is told of its budget. */
export interface HeapLimits {
  readonly blockBytes: number;
  /** The addresses to reserve at a time. */
  readonly addressBytes: number;
  /** Called when memory has gone back to the driver. */
  onUnmapped(): void;
}

/**
 * A cache's virtual memory on one device. Entries go in holes among the mapped blocks, with no driver
 * call. When no hole is large enough they get new addresses, and emptied blocks pay for new ones, so
 * where other entries lie never keeps one out.
 */
export class DeviceHeap {
  readonly blocks = new Set<Block>();
  mappedBytes = 0;
  /** Memory that is on its way back to the driver. */
  readonly unmapping = new Set<Promise<unknown>>();
  /** Set once nothing more will be placed, which spares keeping track of holes. */
  closing = false;
  /** Set when its mappings are to be left to the garbage collector. */
  abandoned = false;
  readonly #holes = new FreeSpace();
  readonly #byPosition = new SortedList<Block>();
  readonly #empty = new Set<Block>();
  #latest: Reservation | undefined;
  #nextBase = 0;

  constructor(
    readonly context: Context,
    readonly limits: HeapLimits,
  ) {}

  /** Puts new entries in holes, side by side if it can. Returns those that fit in none. */
  place(entries: Entry[]): Entry[] {
    if (this.#holes.bytes === 0) return entries;
    const fits = (run: Entry[]): boolean => {
      const position = this.#holes.take(sizeOf(run));
      if (position !== undefined) this.#layOut(run, position);
      return position !== undefined;
    };
    return entries.length === 0 || fits(entries) ? [] : entries.filter((entry) => !fits([entry]));
  }

  /** The memory that `grow` must map for some entries. */
  growthFor(entries: Entry[]): number {
    const size = sizeOf(entries);
    return roundUp(size - (this.#tailFor(size) ?? 0), this.context.device.pageBytes);
  }

  /** Maps blocks for new entries, and up to `spare` bytes more. Throws what the driver throws. */
  grow(entries: Entry[], spare: number): void {
    const { pageBytes } = this.context.device;
    const { blockBytes, addressBytes } = this.limits;
    const size = sizeOf(entries);
    const needed = this.growthFor(entries);
    const tail = this.#tailFor(size);
    const reservation =
      tail === undefined
        ? this.#reserve(Math.max(needed, roundUp(addressBytes, pageBytes)))
        : (this.#latest as Reservation);
    const start = reservation.top - (tail ?? 0);
    // Growing by an eighth keeps blocks few when ranges come one by one.
    let ahead = Math.min(this.mappedBytes / 8, LARGEST_SPARE, blockBytes, needed + spare);
    if (ahead > needed) ahead = Math.min(ahead, this.context.memoryInfo().free / 2);
    const end = Math.min(
      reservation.top + Math.max(needed, Math.floor(ahead / pageBytes) * pageBytes),
      reservation.base + reservation.memory.bytes,
    );
    try {
      while (reservation.top < end)
        this.#map(reservation, Math.min(blockBytes, end - reservation.top));
    } catch (error) {
      // This is no news to those who wait for memory, who would only try the same again.
      for (const resource of this.#dropEmpty(reservation)) resource[Symbol.dispose]();
      throw error;
    }
    this.#holes.remove(start, size);
    this.#layOut(entries, start);
  }

  /** Notes that an entry lies at a position. */
  attach(entry: Entry, position: number): void {
    const first = this.#byPosition.atOrBefore(position) as Block;
    let blocks = first.alone;
    for (let end = first.position + first.bytes; end < position + entry.size;) {
      const next = this.#byPosition.atOrBefore(end) as Block;
      blocks = [...blocks, next];
      end += next.bytes;
    }
    entry.position = position;
    entry.blocks = blocks;
    for (const block of blocks) {
      if (block.entries.size === 0) this.#empty.delete(block);
      block.entries.add(entry);
    }
  }

  /** Forgets an entry, and frees the parts of its memory that no other shares. */
  detach(entry: Entry): void {
    if (entry.blocks.length === 0) return;
    const unused = this.closing ? [] : (entry.overlay?.unusedIn(entry) ?? [entry.extent]);
    for (const { offset, bytes } of unused) this.#holes.give(offset, bytes);
    for (const block of entry.blocks) {
      if (block.exported) this.#holes.remove(block.position, block.bytes);
      block.entries.delete(entry);
      if (block.entries.size === 0) this.#empty.add(block);
    }
  }

  /** Keeps the bytes of a block's entries as they are for as long as the block exists. */
  markExported(block: Block): void {
    block.exported = true;
    this.#holes.remove(block.position, block.bytes);
  }

  /** Gives the empty blocks back to the driver. No work uses them, so nothing waits. */
  trim(): void {
    if (this.#empty.size === 0) return;
    const done = Promise.allSettled(this.#dropEmpty().map((one) => one[Symbol.asyncDispose]()));
    this.unmapping.add(done);
    void done.then(() => {
      this.unmapping.delete(done);
      this.limits.onUnmapped();
    });
  }

  /** Forgets the empty blocks, and the reservations left with none. Gives what is to be disposed. */
  #dropEmpty(...reservations: Reservation[]): Owned[] {
    const resources: Owned[] = [];
    for (const block of this.#empty) {
      const { reservation, position, bytes } = block;
      this.blocks.delete(block);
      this.#byPosition.delete(position, block);
      this.#holes.remove(position, bytes);
      this.mappedBytes -= bytes;
      reservation.blocks--;
      reservations.push(reservation);
      if (this.abandoned) keepWith(reservation.memory, block.mapping);
      else resources.push(block.mapping);
      resources.push(block.physical);
    }
    this.#empty.clear();
    if (this.#latest?.blocks === 0) this.#latest = undefined;
    if (this.abandoned) return resources;
    const unused = [...new Set(reservations)].filter(({ blocks }) => blocks === 0);
    return [...resources, ...unused.map(({ memory }) => memory)];
  }

  /** The hole at the top of the latest reservation, if `size` bytes can start there. */
  #tailFor(size: number): number | undefined {
    if (!this.#latest) return undefined;
    const { top, base, memory } = this.#latest;
    const hole = this.#holes.atOrBefore(top);
    const tail = hole && hole.start + hole.bytes === top ? Math.min(hole.bytes, size) : 0;
    return top - tail + size <= base + memory.bytes ? tail : undefined;
  }

  #reserve(bytes: number): Reservation {
    const base = this.#nextBase;
    this.#latest = { memory: this.context.reserve(u8, bytes), base, top: base, blocks: 0 };
    this.#nextBase += bytes + this.context.device.pageBytes;
    return this.#latest;
  }

  #map(reservation: Reservation, bytes: number): void {
    const { memory, base, top } = reservation;
    const physical = this.context.allocPhysical(bytes);
    let block: Block;
    try {
      block = new Block(reservation, top, bytes, physical, memory.map(physical, top - base));
    } catch (error) {
      physical.dispose();
      throw error;
    }
    this.blocks.add(block);
    this.#byPosition.add(top, block);
    this.#empty.add(block);
    this.#holes.give(top, bytes);
    this.mappedBytes += bytes;
    reservation.top += bytes;
    reservation.blocks++;
  }

  #layOut(entries: Entry[], position: number): void {
    for (const entry of entries) {
      this.attach(entry, position);
      position += entry.size;
    }
  }
}

function sizeOf(entries: readonly Entry[]): number {
  return sumOf(entries, (entry) => entry.size);
}

const kept = new WeakMap<object, Mapping[]>();

/** A mapping that was collected by itself would be unmapped under the slices of its array. */
function keepWith(memory: VirtualArray<'u8'>, mapping: Mapping): void {
  kept.set(memory, [...(kept.get(memory) ?? []), mapping]);
}
