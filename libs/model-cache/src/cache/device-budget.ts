import type { Context, Device } from '@warpline/cuda-core';
import { ALIGNMENT, sumOf } from '../range';
import type { Claim } from './claim';
import type { Block, DeviceHeap } from './device-heap';
import type { Entry } from './entry';
import { EvictionOrder } from './eviction-order';
import { Link } from './link';
import { WaitQueue } from './wait-queue';

/** A block is at most this part of its budget. Smaller ones waste less, and take longer to map. */
const BLOCKS_IN_BUDGET = 64;

/** How much more it costs to lose a byte that has been used twice. */
const WORTH_OF_REUSE = 4;

/** The budgets that have caches or reservations on each device. When it is full, any of them gives way. */
const onDevice = new WeakMap<Device, Set<DeviceBudget>>();

/** The memory that some caches share on one device, and the choice of what to evict from it. */
export class DeviceBudget {
  /** The part of the given budget that ranges, being padded, can use. */
  readonly limit: number;
  readonly blockBytes: number;
  readonly order: EvictionOrder<Entry>;
  readonly queue = new WaitQueue(this);
  readonly link = new Link();
  readonly heaps = new Set<DeviceHeap>();
  /** The claims whose owners offer to make way for others, and how to ask them. */
  readonly onWanted = new Map<Claim, () => void>();
  /** The bytes in each `Measure`. Reservations count as used and held. */
  used = 0;
  held = 0;
  pinned = 0;
  /** Bytes that users have set aside for memory of their own. */
  reserved = 0;
  readonly #neighbours: Set<DeviceBudget>;
  /** How many caches and reservations it has, counting those that wait. */
  #users = 0;

  constructor(
    readonly device: Device,
    readonly given: number,
  ) {
    const { pageBytes, totalMemory } = device;
    this.limit = Math.floor(Math.min(given, totalMemory) / ALIGNMENT) * ALIGNMENT;
    const pages = this.limit / BLOCKS_IN_BUDGET / pageBytes;
    this.blockBytes = Math.max(1, Math.floor(pages)) * pageBytes;
    this.order = new EvictionOrder(this.limit);
    this.#neighbours = onDevice.get(device) ?? new Set();
    onDevice.set(device, this.#neighbours);
  }

  get mappedBytes(): number {
    return sumOf([...this.heaps], (heap) => heap.mappedBytes);
  }

  /** What may still be mapped within the budget. It is negative where rounding has taken more. */
  get unmappedBytes(): number {
    return this.limit - this.reserved - this.mappedBytes;
  }

  /** Every budget on the device, itself first. */
  get all(): DeviceBudget[] {
    return [...new Set([this, ...this.#neighbours])];
  }

  /** Whether memory is on its way back to the driver. */
  get isUnmapping(): boolean {
    return [...this.heaps].some(({ unmapping }) => unmapping.size > 0);
  }

  /** Whether a request waits for this budget's room, or for the device's. */
  get isWanted(): boolean {
    return this.queue.length > 0 || this.all.some(({ queue }) => queue.waitsForDevice);
  }

  /** Tells the owners of what is in a claim's way, once the queue is no longer being changed. Says whether any listens. */
  askForRoom({ deviceCapacity }: Claim, asker?: Claim): boolean {
    let isHeard = false;
    for (const { onWanted } of deviceCapacity === undefined ? [this] : this.all) {
      for (const other of onWanted.keys()) {
        if (other === asker) continue;
        isHeard = true;
        queueMicrotask(() => onWanted.get(other)?.());
      }
    }
    return isHeard;
  }

  /** Counts a cache, by its heap, or a reservation. */
  join(heap?: DeviceHeap): void {
    if (heap) this.heaps.add(heap);
    if (this.#users++ === 0) this.#neighbours.add(this);
  }

  leave(heap?: DeviceHeap): void {
    if (heap) this.heaps.delete(heap);
    if (--this.#users === 0) this.#neighbours.delete(this);
  }

  /** Lets waiting requests try again, then gives back what they did not take. Hot path. */
  roomChanged(from?: Claim): void {
    this.queue.retry(from);
    for (const other of this.#neighbours) if (other !== this) other.queue.retry();
    this.trim();
  }

  /** Gives empty blocks back to the driver. */
  trim(): void {
    for (const heap of this.heaps) heap.trim();
  }

  /** Makes an entry one that may be evicted. Hot path. */
  addIdle(entry: Entry): void {
    this.order.add(entry);
    countInBlocks(entry, 1);
  }

  /** Hot path. */
  deleteIdle(entry: Entry): void {
    if (!entry.list) return;
    this.order.delete(entry);
    countInBlocks(entry, -1);
  }

  /** Evicts the least useful entries until no more than `bytes` are used. Says whether it could. */
  evictDownTo(bytes: number, sparePrefetched = false): boolean {
    while (this.used > bytes) {
      const entry = this.order.next(sparePrefetched);
      if (!entry) return false;
      entry.cache.evict(entry);
    }
    return true;
  }

  /** Makes way for `bytes` of new blocks, as far as evicting can keep rounding within its bound. */
  makeRoomToMap(bytes: number): void {
    const allowance = this.blockBytes + this.heaps.size * this.device.pageBytes;
    this.#unmap(bytes - this.unmappedBytes - allowance);
  }

  /** The most that this budget could hold on a full device, if every lease there ended. */
  capacity(context: Context): number {
    const evictable = sumOf(this.all, ({ mappedBytes, pinned }) => mappedBytes - pinned);
    return context.memoryInfo().free + evictable + this.pinned + this.reserved;
  }

  /**
   * Evicts for `bytes` that the device does not have, from any budget on it: the least useful
   * entries, whose holes may do, or else whole blocks. Says whether to try again after this many
   * earlier refusals.
   */
  relieveDevice(context: Context, bytes: number, refusals: number, wholeBlocks = true): boolean {
    const { free } = context.memoryInfo();
    const missing = Math.max(bytes - free, 1);
    let freed = 0;
    for (const budget of this.all) {
      if (freed >= missing) break;
      freed += wholeBlocks ? budget.#unmap(missing - freed) : budget.#evict(missing - freed);
      if (budget !== this) budget.trim();
    }
    // Another process may have freed memory since the refusal.
    return freed > 0 || (refusals === 0 && free >= bytes);
  }

  /** Evicts at least `bytes` of entries if it can. Returns how many. */
  #evict(bytes: number): number {
    const { used } = this;
    this.evictDownTo(used - bytes);
    return used - this.used;
  }

  /** Gives back at least `bytes` of blocks if it can, those worth least first. Returns how many. */
  #unmap(bytes: number): number {
    if (bytes <= 0) return 0;
    const before = this.mappedBytes;
    const isEnough = () => {
      this.trim();
      return before - this.mappedBytes >= bytes;
    };
    for (const block of isEnough() ? [] : this.#evictableBlocks()) {
      for (const entry of [...block.entries]) if (entry.list) entry.cache.evict(entry);
      if (isEnough()) break;
    }
    return before - this.mappedBytes;
  }

  #evictableBlocks(): Block[] {
    return [...this.heaps]
      .flatMap((heap) => [...heap.blocks])
      .filter(({ entries, idleEntries }) => idleEntries === entries.size)
      .sort((a, b) => a.worth / a.bytes - b.worth / b.bytes);
  }
}

function countInBlocks({ blocks, size, uses }: Entry, sign: 1 | -1): void {
  for (const block of blocks) {
    block.idleEntries += sign;
    block.worth += sign * size * (uses === 1 ? 1 : WORTH_OF_REUSE);
  }
}
