import { ArgumentError, type Context, type DeviceSlice, StateError } from '@warpline/cuda-core';
import { SelectionError } from '../errors';
import { Model } from '../model';
import { assertOptions, invalid } from '../option-checks';
import {
  type ByteRange,
  describeRange,
  type RangeLike,
  type Ranges,
  sumOf,
  toSize,
} from '../range';
import { verifyRanges } from '../verify/verify';
import { budgetsFor, streamsOf } from './arguments';
import { distinctInOrder } from './batch-order';
import { DeviceCache } from './device-cache';
import type { Entry } from './entry';
import { Lease } from './lease';
import type {
  AcquireOptions,
  CacheStats,
  LoadOptions,
  LoadResult,
  LookupOptions,
  ModelCacheOptions,
} from './options';

/**
 * Holds ranges of one model on one or more devices. Each range is contiguous and 256-aligned, and
 * its address never moves while it is resident. The cache owns neither the model nor the contexts.
 * Where a method takes a context, the default is the first.
 *
 * @example
 * ```ts
 * await using cache = new ModelCache(model, gpu, { budget: 20e9 });
 * await cache.load('token_embd.weight');
 * using lease = await cache.acquire(model.select('blk.0.*'));
 * ```
 */
export class ModelCache implements Disposable, AsyncDisposable {
  /** The model whose ranges it holds. */
  readonly model: Model;
  /** The contexts that it can hold them in. */
  readonly contexts: readonly Context[];
  readonly #devices: readonly DeviceCache[];
  /** For each context, the devices that a lookup with `on` or `prefer` tries. */
  readonly #orders = new Map<Context, Record<keyof LookupOptions, readonly DeviceCache[]>>();
  #disposed = false;

  /** Makes an empty cache. It allocates nothing until a range is asked for. */
  constructor(
    model: Model,
    contexts: Context | readonly Context[],
    options: ModelCacheOptions = {},
  ) {
    if (!(model instanceof Model)) throw invalid('a model from `await openModel(...)`', model);
    assertOptions(options, '{ budget }');
    this.model = model;
    this.contexts = [contexts].flat();
    const budgets = budgetsFor(this.contexts, options.budget);
    this.#devices = this.contexts.map((context, i) => new DeviceCache(model, context, budgets[i]));
    for (const device of this.#devices) {
      const others = this.#devices.filter((other) => other !== device);
      this.#orders.set(device.context, { on: [device], prefer: [device, ...others] });
    }
  }

  /** Whether it has been disposed. */
  get disposed(): boolean {
    return this.#disposed;
  }

  /**
   * Loads ranges and pins them until {@link ModelCache.release}. The batch is all or nothing. It
   * evicts to fit, but never waits for a lease to be disposed. Call it once for each device without
   * awaiting, and they load at the same time.
   *
   * @throws {@link CapacityError} when the batch does not fit.
   */
  async load(ranges: Ranges, context?: Context, options: LoadOptions = {}): Promise<LoadResult> {
    const device = this.#deviceOf(context);
    assertOptions(options, '{ signal }');
    const { residency } = device;
    return device.request(this.model.resolveAll(ranges), 'load', options, (arrival) => {
      arrival.ranges.forEach((range, index) => residency.pin(range, arrival.entries[index]));
      residency.letGo(arrival.entries);
      device.refuseHopeless();
      return { bytes: arrival.bytes, bytesRead: arrival.bytesRead };
    });
  }

  /**
   * Leases ranges, loading those that are missing and evicting the least recently used to fit. When
   * other leases leave no room it waits its turn, so take all that one step needs in one call.
   *
   * @throws {@link CapacityError} at once, when the batch could never fit.
   */
  async acquire(ranges: Ranges, options: AcquireOptions = {}): Promise<Lease> {
    const streams = streamsOf(options);
    const device = this.#deviceOf(options.context ?? streams[0]?.context);
    if (streams.length === 0) streams.push(device.context.stream);
    return device.request(this.model.resolveAll(ranges), 'acquire', options, (arrival) => {
      for (const entry of arrival.entries) {
        entry.cached = true;
        entry.awaitingUse = false;
      }
      return new Lease(device, arrival, streams);
    });
  }

  /**
   * Starts loading ranges that will soon be acquired. It never waits for room. The promise may be
   * ignored: it resolves to whether they were loaded, and never rejects. Bad arguments throw at once.
   */
  prefetch(ranges: Ranges, context?: Context, options: LoadOptions = {}): Promise<boolean> {
    const device = this.#deviceOf(context);
    assertOptions(options, '{ signal }');
    const { counts, residency } = device;
    return device
      .request(this.model.resolveAll(ranges), 'prefetch', options, ({ entries, fresh }) => {
        // One that an acquire is already waiting for has found its use.
        for (const entry of fresh) entry.awaitingUse = !entry.cached;
        for (const entry of entries) entry.cached = true;
        counts.prefetches += fresh.length;
        residency.letGo(entries);
        return true;
      })
      .catch(() => {
        counts.prefetchesDropped++;
        return false;
      });
  }

  /**
   * The memory for `bytes` bytes at `offset`, if they lie within one resident range. Its `context`
   * says where it is. It throws when used after that range has been evicted or released.
   */
  lookup(
    offset: number | bigint,
    bytes: number | bigint,
    options?: LookupOptions,
  ): DeviceSlice<'u8'> | undefined {
    const start = toSize(offset, 'The offset');
    const length = toSize(bytes, 'The length');
    const devices = this.#searchOrder(options);
    for (const device of devices) {
      const memory = device.residency.lookups.memoryOf(start, length);
      if (!memory) continue;
      device.counts.hits++;
      return memory;
    }
    devices[0].counts.misses++;
    return undefined;
  }

  /** The context that {@link ModelCache.lookup} would answer from. It does not count as a use. */
  locate(
    offset: number | bigint,
    bytes: number | bigint,
    options?: LookupOptions,
  ): Context | undefined {
    const range = { offset: toSize(offset, 'The offset'), bytes: toSize(bytes, 'The length') };
    return this.#searchOrder(options).find((device) => entryOn(device, range) !== undefined)
      ?.context;
  }

  /** As {@link ModelCache.lookup}, for a tensor or a range that must be resident, or empty. */
  get(range: RangeLike, options?: LookupOptions): DeviceSlice<'u8'> {
    const wanted = this.model.resolve(range);
    if (wanted.bytes === 0) return this.#searchOrder(options)[0].empty;
    return this.lookup(wanted.offset, wanted.bytes, options) ?? notResident(wanted);
  }

  /**
   * Undoes one load of ranges, given just as they were loaded, on one context or else on all. A range
   * that no other load pins is dropped, at once or when its leases end. Returns how many it found.
   */
  release(ranges: Ranges, context?: Context): number {
    const resolved = distinctInOrder(this.model.resolveAll(ranges), this.model.bytes);
    return sumOf(this.#searchOrder({ on: context }), (device) => {
      const released = device.residency.release(resolved);
      device.admitWaiting();
      return released;
    });
  }

  /**
   * Checks resident ranges against the model, by a checksum that a kernel computes and that depends
   * on the order of the bytes. With no context, each is checked on every device that holds it.
   *
   * @throws {@link VerificationError} listing the ranges that differ.
   */
  async verify(ranges: Ranges, context?: Context, options: LoadOptions = {}): Promise<void> {
    const devices = this.#searchOrder({ on: context });
    assertOptions(options, '{ signal }');
    const targets = this.model.resolveAll(ranges).flatMap((range) => {
      const held = devices.flatMap((device) => {
        const entry = entryOn(device, range);
        return entry ? { device, range, entry } : [];
      });
      return held.length > 0 || range.bytes === 0 ? held : notResident(range);
    });
    await verifyRanges(this.model, targets, options);
  }

  /** The counts for one context, or the totals for all. */
  stats(context?: Context): CacheStats {
    const devices = this.#searchOrder({ on: context });
    const total = (measure: (device: DeviceCache) => number) => sumOf(devices, measure);
    return {
      hits: total(({ counts }) => counts.hits),
      misses: total(({ counts }) => counts.misses),
      evictions: total(({ residency }) => residency.evictions),
      prefetches: total(({ counts }) => counts.prefetches),
      prefetchesDropped: total(({ counts }) => counts.prefetchesDropped),
      bytesRead: total(({ counts }) => counts.bytesRead),
      usedBytes: total(({ residency }) => residency.slabs.used),
      pinnedBytes: total(({ residency }) => residency.pinnedBytes),
      reservedBytes: total(({ residency }) => residency.slabs.reserved),
    };
  }

  /** Stops its loads, invalidates its memory and leases, and frees them when that is safe. */
  dispose(): void {
    if (this.#disposed) return;
    this.#disposed = true;
    for (const device of this.#devices) device.dispose();
  }

  /** The same as {@link ModelCache.dispose}. */
  [Symbol.dispose](): void {
    this.dispose();
  }

  /** Disposes it, and resolves once all its device memory has been freed. */
  async [Symbol.asyncDispose](): Promise<void> {
    this.dispose();
    for (const device of this.#devices) await device.chores.finish();
  }

  #deviceOf(context: Context | undefined): DeviceCache {
    return this.#searchOrder({ on: context })[0];
  }

  #searchOrder(options: LookupOptions | undefined): readonly DeviceCache[] {
    if (this.#disposed) throw new StateError('DISPOSED', 'The model cache has been disposed');
    const context = options?.on ?? options?.prefer;
    if (context === undefined || context === null) {
      if (options) assertOptions(options, '{ on: context } or { prefer: context }');
      return this.#devices;
    }
    const orders = this.#orders.get(context);
    if (orders) return options?.on ? orders.on : orders.prefer;
    const message = 'Expected one of the contexts that the cache was made with';
    throw new ArgumentError('INVALID_ARGUMENT', message, context);
  }
}

function entryOn(device: DeviceCache, { offset, bytes }: ByteRange): Entry | undefined {
  return device.residency.lookups.entryWith(offset, bytes);
}

function notResident(range: ByteRange): never {
  const query = describeRange(range);
  throw new SelectionError(
    'NOT_RESIDENT',
    query,
    `The cache does not hold ${query}. Load it first`,
  );
}
