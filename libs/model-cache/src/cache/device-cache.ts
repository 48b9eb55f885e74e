import {
  type Context,
  type Module,
  StateError,
  type Stream,
  throwIfAborted,
  u8,
} from '@warpline/cuda-core';
import type { Model } from '../model';
import { ALIGNMENT, type ByteRange, padded } from '../range';
import type { DeviceBytes } from '../sources/storage';
import { distinctInOrder } from './batch-order';
import type { Claim, Purpose } from './claim';
import type { DeviceBudget } from './device-budget';
import { DeviceHeap } from './device-heap';
import { Entry, Overlay } from './entry';
import type { HostCache } from './host-cache';
import { Lease } from './lease';
import { Loader } from './loader';
import { type Draining, endLoan, type Loan } from './loan';
import type { AcquireOptions } from './options';
import { RangeClaim } from './range-claim';
import { RangeIndex } from './range-index';

const isResident = (entry: Entry): boolean => entry.resident;

let caches = 0;

/** One model on one device: which ranges are there, why each stays, and what becomes of the rest. */
export class DeviceCache {
  readonly id = caches++;
  readonly index = new RangeIndex<Entry>();
  readonly heap: DeviceHeap;
  readonly loader: Loader;
  readonly counts = { hits: 0, misses: 0, evictions: 0, prefetches: 0, prefetchesDropped: 0 };
  readonly bytes = { used: 0, pinned: 0 };
  readonly draining: Draining = new Set();
  /** Kept from the first `verify` on an idle device. */
  checksumModule: Module | undefined;
  /** Those that are waiting or loading. */
  readonly #requests = new Set<RangeClaim>();
  /** How many claims have not ended. */
  #claims = 0;
  #entriesMade = 0;
  #empty: Loan | undefined;
  #onNoClaims: (() => void) | undefined;

  constructor(
    readonly model: Model,
    readonly context: Context,
    readonly budget: DeviceBudget,
    hostCache: HostCache | undefined,
  ) {
    const modelSize = padded(model.bytes) + model.tensors.length * ALIGNMENT;
    this.loader = new Loader(this, hostCache);
    this.heap = new DeviceHeap(context, {
      blockBytes: budget.blockBytes,
      addressBytes: 2 * Math.min(modelSize, budget.limit),
      onUnmapped: () => budget.roomChanged(),
    });
    budget.join(this.heap);
  }

  /** The memory of an empty range, which is always resident. */
  get empty(): DeviceBytes {
    return (this.#empty ??= this.context.alloc(u8, 0)).slice(0, 0);
  }

  /** Whether a request, a lease, an offer or their work needs it. */
  get inUse(): boolean {
    return this.#claims > 0;
  }

  /** Waits for room, loads what is missing, and gives the claim, which the caller must `accept` and end. */
  async request(
    given: ByteRange[],
    purpose: Purpose,
    options: AcquireOptions,
  ): Promise<RangeClaim> {
    throwIfAborted(options.signal);
    const ranges = distinctInOrder(given, this.model.bytes);
    const claim = new RangeClaim(this, ranges, purpose, options.label, given[0]);
    const { queue } = this.budget;
    using _listening = claim.follow(options.signal);
    this.#claims++;
    this.#requests.add(claim);
    try {
      await queue.admit(claim, options.timeout);
      if (purpose !== 'prefetch') this.#countLookups(claim);
      if (purpose !== 'prefetch' && !claim.entries.every(isResident)) queue.loading.add(claim);
      await this.loader.fill(claim, options.onProgress);
      claim.throwIfCancelled();
    } catch (error) {
      claim.end();
      throw claim.reason ?? error;
    } finally {
      this.#requests.delete(claim);
      queue.loading.delete(claim);
    }
    // A range inside one that was still loading has had to hold all of that.
    claim.entries = claim.entries.map((entry, i) => {
      if (entry.bytes === ranges[i].bytes) return entry;
      const inner = this.holdIfPresent(ranges[i]) as Entry;
      this.letGo(entry);
      return inner;
    });
    this.budget.roomChanged(claim.misses > 0 ? undefined : claim);
    return claim;
  }

  /** A claim for a lease, if every range is resident and it is nobody else's turn. Hot path. */
  tryRequest(given: readonly ByteRange[], label: string | undefined): RangeClaim | undefined {
    const ranges: ByteRange[] = [];
    for (const { offset, bytes } of given) {
      if (bytes === 0) continue;
      const entry = this.index.findAligned(offset, bytes);
      if (!entry?.resident) return undefined;
      // An entry that stands for its own range need not be found again.
      ranges.push(entry.bytes === bytes ? entry : { offset, bytes });
    }
    const claim = new RangeClaim(this, ranges, 'lease', label, given[0]);
    if (!this.budget.queue.tryAdmit(claim)) return undefined;
    this.#claims++;
    this.#countLookups(claim);
    return claim;
  }

  /** Keeps entries and their memory until some work on the device has ended. */
  holdDuring(entries: Entry[], work: Promise<unknown>): void {
    const claim = new RangeClaim(this, entries, 'lease');
    for (const entry of (claim.entries = entries)) this.hold(entry);
    this.#claims++;
    this.budget.queue.granted.add(claim);
    claim.end(work);
  }

  claimEnded(): void {
    if (--this.#claims === 0) this.#onNoClaims?.();
  }

  /** A resident entry that contains a range. It does not count as a use. */
  entryWith(offset: number, bytes: number): Entry | undefined {
    return this.index.find(offset, bytes, isResident);
  }

  /** The memory of a range inside a resident entry, which counts as a use of it. Hot path. */
  memoryOf(offset: number, bytes: number): DeviceBytes | undefined {
    const entry = this.entryWith(offset, bytes);
    if (!entry) return undefined;
    if (entry.list) this.#countUse(entry);
    const skipped = offset - entry.offset;
    return (entry.loan ??= entry.borrow(entry)).slice(skipped, skipped + bytes);
  }

  /** Holds the entry of a range that needs no new memory. Hot path. */
  holdIfPresent(range: ByteRange): Entry | undefined {
    const { offset, bytes } = range;
    let entry = range instanceof Entry ? range : this.index.findAligned(offset, bytes);
    if (entry && !entry.resident && entry.bytes !== bytes) {
      entry = this.index.findAligned(offset, bytes, isResident) ?? entry;
    }
    if (entry?.resident && entry.bytes !== bytes) entry = this.#makeInner(entry, range);
    if (entry) this.hold(entry);
    return entry;
  }

  /** Makes and holds an entry, which the budget counts although it has no memory yet. */
  holdNew(range: ByteRange): Entry {
    const entry = new Entry(this, range, this.#entriesMade++);
    this.#list(entry);
    this.hold(entry);
    return entry;
  }

  /** Hot path. */
  hold(entry: Entry): void {
    if (entry.holds++ > 0) return;
    this.budget.deleteIdle(entry);
    this.budget.held += entry.count('held', 1);
  }

  /** Hot path. */
  letGo(entry: Entry): void {
    if (--entry.holds > 0) return;
    this.budget.held += entry.count('held', -1);
    // One that only names a part of another is not worth keeping, unless it has been looked up.
    const isKept = entry.cached && entry.listed && !(entry.outer?.listed && !entry.loan);
    if (isKept) this.budget.addIdle(entry);
    else this.#remove(entry);
  }

  /** Counts a use of a claim's entries, which will then stay until they are evicted. Hot path. */
  lease(claim: RangeClaim, streams: readonly Stream[]): Lease {
    for (const entry of claim.entries) {
      entry.cached = true;
      this.budget.order.use(entry);
      if (entry.outer?.list) this.#countUse(entry.outer);
    }
    return new Lease(claim, streams);
  }

  pin(entry: Entry): void {
    this.hold(entry);
    if (entry.pins++ === 0) this.#count('pinned', entry, 1);
  }

  unpin(entry: Entry): void {
    if (--entry.pins === 0) this.#count('pinned', entry, -1);
    this.letGo(entry);
  }

  /** Takes a pin from each entry that is exactly one of these ranges, and drops those left with none. */
  release(ranges: readonly ByteRange[]): number {
    let released = 0;
    for (const { offset, bytes } of ranges) {
      const entry = this.index.find(offset, bytes);
      if (entry?.bytes !== bytes || !(entry.pins > 0 || entry.cached)) continue;
      released++;
      if (entry.pins <= 1) entry.cached = false;
      if (entry.pins > 0) this.unpin(entry);
      else if (entry.list) this.#remove(entry);
    }
    this.budget.roomChanged();
    return released;
  }

  evict(entry: Entry): void {
    if (!entry.outer?.listed) this.counts.evictions++;
    this.budget.order.noteEviction(entry);
    this.#remove(entry);
  }

  /** Disposes a cache that its owner has dropped. Memory that was looked up stays while a slice of it does. */
  abandon(): Promise<void> {
    this.heap.abandoned = true;
    for (const entry of this.index.filter(() => true)) entry.loan = undefined;
    return this.dispose();
  }

  /** Invalidates its memory at once, and resolves when all of it has been freed. */
  async dispose(): Promise<void> {
    this.heap.closing = true;
    const disposed = new StateError('DISPOSED', 'The model cache has been disposed');
    for (const claim of this.#requests) claim.reason ??= disposed;
    for (const claim of this.#requests) claim.cancel(disposed);
    const isOwn = (claim: Claim) => claim instanceof RangeClaim && claim.cache === this;
    for (const claim of this.budget.queue.granted.filter(isOwn) as RangeClaim[]) {
      claim.reason ??= disposed;
      claim.handle?.[Symbol.dispose]();
    }
    for (const entry of this.index.filter(() => true)) {
      entry.listed = false;
      if (entry.list) this.#remove(entry);
      while (entry.pins > 0) this.unpin(entry);
      // Only one that a claim still holds has kept its loan.
      if (entry.loan) void endLoan(entry.loan, this.draining);
    }
    this.index.clear();
    this.budget.roomChanged();

    if (this.#claims > 0) await new Promise<void>((resolve) => (this.#onNoClaims = resolve));
    // It is unloaded once the device is idle, which may be never.
    this.checksumModule?.dispose();
    const owned = [this.loader, this.#empty];
    await Promise.all([
      ...this.heap.unmapping,
      ...owned.map(async (one) => one?.[Symbol.asyncDispose]()),
    ]);
    this.budget.leave(this.heap);
  }

  #countLookups({ entries, misses }: RangeClaim): void {
    this.counts.misses += misses;
    this.counts.hits += entries.length - misses;
  }

  #countUse(idle: Entry): void {
    this.budget.deleteIdle(idle);
    this.budget.order.use(idle);
    this.budget.addIdle(idle);
  }

  /** An entry over a part of another's memory, which keeps that part if the other goes. */
  #makeInner(outer: Entry, range: ByteRange): Entry {
    const inner = new Entry(this, range, outer.serial);
    inner.resident = true;
    inner.outer = outer;
    inner.overlay = outer.overlay ??= new Overlay(outer);
    this.heap.attach(inner, outer.position + range.offset - outer.offset);
    this.#list(inner);
    return inner;
  }

  #list(entry: Entry): void {
    entry.mayOverlap = entry.offset < this.index.reach;
    this.index.add(entry);
    this.#count('used', entry, 1);
  }

  /** Takes an entry out of sight at once, and frees its memory when no queued work uses it. */
  #remove(entry: Entry): void {
    this.budget.deleteIdle(entry);
    if (entry.listed) this.index.delete(entry);
    const { loan } = entry;
    entry.listed = false;
    entry.loan = undefined;
    const work = loan && endLoan(loan, this.draining);
    if (work) return this.holdDuring([entry], work);
    this.#count('used', entry, -1);
    this.heap.detach(entry);
  }

  #count(measure: 'used' | 'pinned', entry: Entry, sign: 1 | -1): void {
    const bytes = entry.count(measure, sign);
    this.bytes[measure] += bytes;
    this.budget[measure] += bytes;
  }
}
