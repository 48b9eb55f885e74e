import { DriverError } from '@warpline/cuda-core';
import { type ByteRange, padded, sumOf } from '../range';
import { Claim, type Purpose } from './claim';
import type { DeviceCache } from './device-cache';
import type { Entry } from './entry';
import { describeLease } from './lease';
import { RangeIndex } from './range-index';

const SMALL_BYTES = 2 ** 20;

/** A claim on ranges of one model. Once granted, it has an entry for each. */
export class RangeClaim extends Claim {
  /** How many of its entries it made itself. */
  misses = 0;
  /** The bytes that were read from the model for it. */
  bytesRead = 0;
  /** The lease or offer that holds it, until that is disposed. */
  handle: Disposable | undefined = undefined;

  /** `ranges` are not empty. Any that may be missing are distinct and in order, outermost first. */
  constructor(
    readonly cache: DeviceCache,
    readonly ranges: readonly ByteRange[],
    purpose: Purpose,
    readonly label?: string,
    /** The first range as it was given, which may have a name. */
    readonly first?: ByteRange,
  ) {
    super(cache.budget, cache.context, purpose);
  }

  get key(): string {
    return `${this.cache.id} ${this.ranges.map(({ offset, bytes }) => `${offset}+${bytes}`).join()}`;
  }

  /** Hot path. */
  tryGrant(): boolean {
    const { cache, ranges, budget } = this;
    // Among thousands of waiters most are turned away, which this does without making entries.
    const first = ranges.at(0);
    if (
      first &&
      first.bytes > budget.limit - budget.held &&
      !cache.index.findAligned(first.offset, first.bytes)
    )
      return false;
    const fresh: Entry[] = [];
    const entries = ranges.map((range) => {
      let entry = cache.holdIfPresent(range);
      if (!entry) fresh.push((entry = cache.holdNew(range)));
      return entry;
    });
    let granted = false;
    try {
      granted = fresh.length === 0 || this.#findMemory(fresh);
    } finally {
      if (!granted) for (const entry of entries) cache.letGo(entry);
      if (fresh.length > 0) budget.trim();
    }
    if (granted) this.entries = entries;
    this.misses = fresh.length;
    return granted;
  }

  bytesNeeded(stays: (entry: Entry) => boolean): number {
    const counted = new RangeIndex<ByteRange>();
    return sumOf(this.ranges, (range, i) => {
      const { offset, bytes } = range;
      const { index } = this.cache;
      if (index.findAligned(offset, bytes, stays) || counted.findAligned(offset, bytes)) return 0;
      if (i + 1 < this.ranges.length) counted.add(range);
      return padded(bytes);
    });
  }

  describe(): string {
    const { cache, ranges, first, label, isDraining } = this;
    const lease = describeLease(cache.model, ranges, first, label);
    return isDraining ? `${lease}, still used by queued work, a graph or a worker` : lease;
  }

  /** Lets go of its entries, at once or when some work has settled. Hot path. */
  end(work?: Promise<unknown>): void {
    if (work) {
      const end = () => this.end();
      this.isDraining = true;
      return void work.then(end, end);
    }
    for (const entry of this.entries) this.cache.letGo(entry);
    this.entries = [];
    this.budget.queue.end(this);
    this.cache.claimEnded();
  }

  /** The budget already counts the new entries. */
  #findMemory(fresh: Entry[]): boolean {
    const { budget } = this;
    const { heap } = this.cache;
    const isPrefetch = this.purpose === 'prefetch';
    if (budget.held + (isPrefetch ? budget.order.prefetchedBytes : 0) > budget.limit) return false;
    if (!budget.evictDownTo(budget.limit, isPrefetch)) return false;

    // Small ranges go side by side, or each that stays would keep a block of large ones mapped.
    const isSmall = ({ size }: Entry) => size < SMALL_BYTES;
    fresh = [...fresh.filter(isSmall), ...fresh.filter((entry) => !isSmall(entry))];
    for (let refusals = 0; (fresh = heap.place(fresh)).length > 0; refusals++) {
      budget.makeRoomToMap(heap.growthFor(fresh));
      // Blocks that stay empty would be paid for twice.
      budget.trim();
      const bytes = heap.growthFor(fresh);
      try {
        heap.grow(fresh, budget.unmappedBytes - bytes);
        break;
      } catch (error) {
        if (!(error instanceof DriverError && error.code === 'OUT_OF_MEMORY')) throw error;
      }
      if (!this.relieveDevice(bytes, refusals, refusals > 0)) return false;
    }
    return true;
  }
}
