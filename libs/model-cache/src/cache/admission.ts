import { DriverError } from '@warpline/cuda-core';
import { CapacityError } from '../errors';
import { type ByteRange, padded, sumOf } from '../range';
import { Entry } from './entry';
import { fit, type Purpose } from './fitting';
import { RangeIndex } from './range-index';
import type { Residency } from './residency';
import type { Slab } from './slabs';

/** The entries that a batch now holds. */
export interface Grant {
  /** For each range, an entry that it lies aligned in. */
  readonly entries: Entry[];
  /** Those among them that are new, and must be filled. */
  readonly fresh: Entry[];
}

/** Finds or makes an entry for each range of one batch. It may be tried many times. */
export class Admission {
  /** The value of `slabs.returned` when the driver last had no memory for this batch. */
  #refusedAt: number | undefined;

  /** `ranges` are distinct, not empty, and in order, each before those that it contains. */
  constructor(
    readonly residency: Residency,
    readonly ranges: readonly ByteRange[],
    readonly purpose: Purpose,
  ) {}

  /** Whether it is the device that is full, and not the budget. */
  get deviceIsFull(): boolean {
    return this.#refusedAt === this.residency.slabs.returned;
  }

  /** Whether the batch needs only entries that others hold already, and so takes no room. */
  get takesNoRoom(): boolean {
    return this.ranges.every((range) => this.#entryFor(range)?.idle === false);
  }

  /** Tries the cheapest ways first. Room that a step frees only later is the reason to try again. */
  attempt(): Grant | undefined {
    const { residency, purpose } = this;
    const { slabs } = residency;
    const grant = this.#claim(purpose === 'load' ? slabs.room : slabs.roomInPages);
    if (grant || purpose === 'prefetch') return grant;
    this.assertCouldFit();
    if (residency.evictIdleHosts()) return this.attempt();
    if (this.#needed((entry) => !entry.idle) > this.#available()) return undefined;

    // There are bytes enough, so what is in the way is where they lie, or queued work.
    return this.#claim(slabs.room) ?? this.#evictObstacles() ?? this.#giveBackIdleSlabs();
  }

  /** Throws if the batch would not fit even with every lease released. */
  assertCouldFit(): void {
    const { slabs, pinnedBytes } = this.residency;
    const needed = this.#needed((entry) => entry.pinned);
    const { totalMemory } = slabs.context.device;
    if (needed + pinnedBytes <= Math.min(slabs.budget, totalMemory)) return;
    if (slabs.budget > totalMemory) throw this.#outOfMemory(needed);
    const pinned = pinnedBytes > 0 ? `, of which loaded ranges pin ${pinnedBytes}` : '';
    throw this.#overBudget(needed, slabs.budget - pinnedBytes, pinned);
  }

  /** Throws if pins cut the budget into pieces too small for one of the ranges. */
  assertNotBlockedByPins(): void {
    const { widestGap, slabs, pinnedBytes } = this.residency;
    const blocked = this.ranges.find((range) => range.bytes > widestGap && !this.#entryFor(range));
    if (!blocked) return;
    const why = `, and loaded ranges, which cannot move, leave no gap large enough for ${blocked.bytes} bytes. Release some, or load them before acquiring others`;
    throw this.#overBudget(
      this.#needed((entry) => entry.pinned),
      slabs.budget - pinnedBytes,
      why,
    );
  }

  /** The error for a batch that does not fit now, and has nothing to wait for. */
  refusal(advice = 'Release some'): CapacityError {
    const needed = this.#needed((entry) => !entry.idle);
    if (this.deviceIsFull) return this.#outOfMemory(needed);
    const free = this.#available();
    const why =
      needed > free
        ? 'leases and loaded ranges hold the rest'
        : 'ranges that cannot move leave no gap large enough';
    return this.#overBudget(needed, free, `, and ${why}. ${advice}`);
  }

  #overBudget(needed: number, free: number, detail: string): CapacityError {
    const { context, givenBudget } = this.residency.slabs;
    const sizes = { device: context.device.ordinal, needed, free };
    return new CapacityError('OVER_BUDGET', sizes, `its budget is ${givenBudget}${detail}`);
  }

  #outOfMemory(needed: number): CapacityError {
    const { context } = this.residency.slabs;
    const free = this.#available(context.memoryInfo().free);
    const sizes = { device: context.device.ordinal, needed, free };
    return new CapacityError('OUT_OF_MEMORY', sizes, 'the device is out of memory');
  }

  #entryFor({ offset, bytes }: ByteRange): Entry | undefined {
    return this.residency.index.findAligned(offset, bytes);
  }

  #claim(room: number): Grant | undefined {
    const { residency } = this;
    const fresh: Entry[] = [];
    const entries = this.ranges.map((range) => {
      const found = this.#entryFor(range);
      if (found) {
        residency.hold(found);
        return found;
      }
      const entry = new Entry(range);
      entry.holds = 1;
      residency.list(entry);
      fresh.push(entry);
      return entry;
    });
    let fits = false;
    try {
      fits = fit(residency, fresh, this.purpose, this.deviceIsFull ? 0 : room);
    } catch (error) {
      if (!(error instanceof DriverError && error.code === 'OUT_OF_MEMORY')) throw error;
      this.#refusedAt = residency.slabs.returned;
      fits = fit(residency, fresh, this.purpose, 0);
    } finally {
      if (!fits) {
        for (const entry of fresh) residency.unlist(entry);
        residency.letGo(entries);
      }
    }
    return fits ? { entries, fresh } : undefined;
  }

  /** The batch's own hits may cut the free space into pieces too small for its misses. */
  #evictObstacles(): Grant | undefined {
    const { residency } = this;
    const hits = this.ranges.map((range) => this.#entryFor(range));
    const busy = residency.idle.toArray().filter(({ window }) => window?.inUse);
    const obstacles = busy.length > 0 ? busy : hits;
    const before = residency.evictions;
    for (const entry of obstacles) if (entry?.idle) residency.evict(entry);
    if (residency.evictions === before) return undefined;
    if (busy.length > 0) return this.#claim(residency.slabs.room);
    return this.#claim(residency.slabs.room) ?? this.#evictObstacles();
  }

  /** Slabs too small for the batch go back to the driver, to be replaced by a larger one. */
  #giveBackIdleSlabs(): undefined {
    const { residency } = this;
    const bySlab = new Map<Slab, Entry[]>();
    for (const entry of residency.idle.toArray()) {
      if (!bySlab.get(entry.slab)?.push(entry)) bySlab.set(entry.slab, [entry]);
    }
    let missing = this.#needed((entry) => !entry.idle) - this.#room();
    for (const [slab, entries] of bySlab) {
      if (missing <= 0) break;
      if (sumOf(entries, (entry) => entry.size) < slab.used) continue;
      missing -= slab.memory.bytes;
      for (const entry of entries) residency.evict(entry);
    }
    return undefined;
  }

  /** The memory that the batch needs if it can count only on the entries that pass a test. */
  #needed(staysPut: (entry: Entry) => boolean): number {
    const counted = new RangeIndex<ByteRange>();
    let needed = 0;
    for (const range of this.ranges) {
      const { offset, bytes } = range;
      if (this.residency.index.findAligned(offset, bytes, staysPut)) continue;
      if (counted.findAligned(offset, bytes)) continue;
      counted.add(range);
      needed += padded(bytes);
    }
    return needed;
  }

  #room(): number {
    const { room, context } = this.residency.slabs;
    return this.deviceIsFull ? Math.min(room, context.memoryInfo().free) : room;
  }

  #available(room = this.#room()): number {
    return room + this.residency.slabs.free.bytes + this.residency.idle.bytes;
  }
}
