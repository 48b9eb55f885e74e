import { type Context, type DeviceArray, u8 } from '@warpline/cuda-core';
import { ALIGNMENT, padded, roundUp, sumOf } from '../range';
import type { Chores } from './chores';
import type { Entry } from './entry';
import { FreeSpace } from './free-space';
import { SortedList } from './sorted-list';

const MiB = 2 ** 20;

/** The driver rounds a large allocation up to a multiple of this. */
const PAGE = 2 * MiB;

/** From this budget up, losing a part of a page to stay within it costs under 1%. */
const PAGED_BUDGET = 256 * MiB;

/** A large batch is split into slabs of this size, so that releasing a part of it frees memory. */
const LARGEST_SHARED_SLAB = 1024 * MiB;

/** The most that is allocated ahead of need when there is no budget. */
const LARGEST_SPARE = 64 * MiB;

/** One allocation from the driver. */
export interface Slab {
  readonly memory: DeviceArray<'u8'>;
  /** Where it starts on a line on which no two slabs touch, so that no hole spans two. */
  readonly base: number;
  /** The bytes that entries hold. */
  used: number;
  /** The part of that which only `release` can free. */
  pinned: number;
}

/**
 * A cache's memory on one device: a few large allocations, because `cuMemAlloc` takes about a
 * millisecond and `cuMemFree` waits for running kernels. Together they never exceed the budget.
 */
export class Slabs {
  /** The part of the given budget that ranges, being padded, can use. */
  readonly budget: number;
  readonly free = new FreeSpace();
  /** All that the driver has given and not yet taken back. */
  reserved = 0;
  /** Counts the slabs that have gone back, after any of which the driver may have room again. */
  returned = 0;
  /** The largest slab that was made for ranges that come and go under a budget. */
  arena: Slab | undefined;
  #reservedInPages = 0;
  #nextBase = 0;
  readonly #all = new Set<Slab>();
  readonly #byBase = new SortedList<Slab>();

  constructor(
    readonly context: Context,
    readonly givenBudget: number,
    /** The memory that the whole model would take. Nothing is allocated ahead of need beyond it. */
    readonly modelSize: number,
    readonly chores: Chores,
  ) {
    this.budget = Math.floor(givenBudget / ALIGNMENT) * ALIGNMENT;
  }

  /** The bytes that entries hold. */
  get used(): number {
    return sumOf([...this.#all], (slab) => slab.used);
  }

  /** What the budget allows on top of the slabs that there are. */
  get room(): number {
    return this.budget - this.reserved;
  }

  /** As `room`, but also counting the driver's rounding, where the budget is large. */
  get roomInPages(): number {
    if (this.budget < PAGED_BUDGET || this.budget >= this.modelSize) return this.room;
    return Math.max(0, Math.floor(this.budget / PAGE) * PAGE - this.#reservedInPages);
  }

  /** Notes that entries now have the bytes at their positions, which were taken from `free`. */
  occupy(entries: readonly Entry[]): void {
    let slab: Slab | undefined;
    let end = 0;
    entries.forEach((entry) => {
      if (!slab || entry.position < slab.base || entry.position >= end) {
        slab = this.#byBase.atOrBefore(entry.position) as Slab;
        end = slab.base + slab.memory.bytes;
      }
      entry.slab = slab;
      slab.used += entry.size;
    });
  }

  /** Frees a part of a slab, and the slab itself if that was the last. */
  vacate(slab: Slab, position: number, size: number): void {
    this.free.give(position, size);
    slab.used -= size;
    if (slab.used > 0 || !this.#all.delete(slab)) return;
    if (slab === this.arena) this.arena = undefined;
    this.#byBase.delete(slab.base, slab);
    this.free.takeAt(slab.base, slab.memory.bytes);
    this.#giveBack(slab.memory, () => this.returned++);
  }

  /**
   * Allocates new slabs and gives entries their positions there, side by side, or throws and does
   * neither. With a budget, ranges that will come and go get all that is left of it in one piece, so
   * that evicting any neighbours makes room for any range with no driver call.
   */
  grow(entries: readonly Entry[], evictable: boolean): void {
    if (entries.length === 0) return;
    const asArena = evictable && this.budget < Infinity;
    const groups = inGroups(entries, asArena ? Infinity : LARGEST_SHARED_SLAB);
    const memories: Slab['memory'][] = [];
    try {
      for (const { bytes: needed } of groups) {
        memories.push(this.#allocate(Math.max(needed, this.#leastSize(needed, asArena))));
      }
    } catch (error) {
      for (const memory of memories) this.#giveBack(memory);
      throw error;
    }
    const [slab] = groups.map((group, index) => this.#adopt(memories[index], group.entries));
    if (asArena && slab.memory.bytes > (this.arena?.memory.bytes ?? 0)) this.arena = slab;
  }

  dispose(): void {
    for (const { memory } of this.#all) this.#giveBack(memory);
    this.#all.clear();
  }

  #leastSize(needed: number, asArena: boolean): number {
    // Pinned ranges get no spare under a budget: it would be a hole that a large range cannot use.
    if (this.budget < Infinity && !asArena) return 0;
    const wanted = asArena
      ? Math.min(this.roomInPages, Math.max(this.modelSize - this.reserved, this.reserved))
      : Math.min(roundUp(this.reserved / 8 + 1, PAGE), LARGEST_SPARE, this.modelSize);
    if (wanted <= needed) return 0;
    const available = Math.floor((this.context.memoryInfo().free * 0.9) / ALIGNMENT) * ALIGNMENT;
    return Math.min(padded(wanted), available);
  }

  #allocate(bytes: number): Slab['memory'] {
    const memory = this.context.alloc(u8, bytes);
    this.reserved += bytes;
    this.#reservedInPages += roundUp(bytes, PAGE);
    return memory;
  }

  #adopt(memory: Slab['memory'], entries: readonly Entry[]): Slab {
    const slab = { memory, base: this.#nextBase, used: 0, pinned: 0 };
    this.#nextBase += memory.bytes + ALIGNMENT;
    this.#all.add(slab);
    this.#byBase.add(slab.base, slab);
    const end = layOut(entries, slab.base);
    if (end < slab.base + memory.bytes) this.free.give(end, slab.base + memory.bytes - end);
    return slab;
  }

  /** The budget counts a slab until the driver really has it back. */
  #giveBack(memory: Slab['memory'], then?: () => void): void {
    const { bytes } = memory;
    this.chores.add(memory[Symbol.asyncDispose](), () => {
      this.reserved -= bytes;
      this.#reservedInPages -= roundUp(bytes, PAGE);
      then?.();
    });
  }
}

/** Puts entries side by side from `position` on, and returns where they end. */
export function layOut(entries: readonly Entry[], position: number): number {
  entries.forEach((entry) => {
    entry.position = position;
    position += entry.size;
  });
  return position;
}

/** Cuts entries into runs that each take up to `most` bytes, or hold only one. */
function inGroups(entries: readonly Entry[], most: number) {
  const groups: { entries: Entry[]; bytes: number }[] = [];
  for (let end = 0, start = 0; start < entries.length; start = end) {
    let bytes = entries[end++].size;
    while (end < entries.length && bytes + entries[end].size <= most) bytes += entries[end++].size;
    groups.push({ entries: entries.slice(start, end), bytes });
  }
  return groups;
}
