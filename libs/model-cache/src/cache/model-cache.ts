import {
  ArgumentError,
  checkOptions,
  type Context,
  type DeviceSlice,
  invalidArgument,
  StateError,
  toSize,
} from '@warpline/cuda-core';
import { SelectionError } from '../errors';
import { Model } from '../model';
import { type ByteRange, describeRange, type RangeLike, type Ranges, sumOf } from '../range';
import { offerWeights, type WeightsOffer } from '../sharing/offer';
import type { Tensor } from '../tensor';
import { verifyRanges } from '../verify/verify';
import { assertContexts, assertWaitOptions, streamsOf, toBudget } from './arguments';
import { distinctInOrder } from './batch-order';
import { accept } from './cancellable';
import { DeviceCache } from './device-cache';
import type { Entry } from './entry';
import { HostCache } from './host-cache';
import { HostTier } from './host-tier';
import { Lease } from './lease';
import { unlessKept } from './loan';
import { budgetsFor, MemoryBudget } from './memory-budget';
import type {
  AcquireOptions,
  CacheStats,
  HoldOptions,
  LoadOptions,
  LoadResult,
  LookupOptions,
  ModelCacheOptions,
  ShareOptions,
  TryAcquireOptions,
} from './options';
import { type TensorMemory, withType } from './tensor-memory';

/** How often a dropped cache looks whether its leases and offers have ended. */
const RECLAIM_MS = 1000;

type Parts = [devices: readonly DeviceCache[], host: HostCache | undefined];

function reclaim([devices, host]: Parts): void {
  if (host?.inUse || devices.some(({ inUse }) => inUse))
    return void setTimeout(reclaim, RECLAIM_MS, [devices, host]).unref();
  const onDevices = Promise.all(devices.map((device) => device.abandon()));
  void host?.dispose(onDevices);
}

/** A budget refers to the parts of its caches, so these would never be collected by themselves. */
const dropped = new FinalizationRegistry(reclaim);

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
  readonly #hostCache: HostCache | undefined;
  #disposed = false;
  #freed: Promise<unknown> | undefined;

  /** Makes an empty cache. It allocates nothing until a range is asked for. */
  constructor(
    model: Model,
    contexts: Context | readonly Context[],
    options: ModelCacheOptions = {},
  ) {
    if (!(model instanceof Model))
      throw invalidArgument('The model', 'one from `await openModel(...)`', model);
    checkOptions(options);
    this.model = model;
    this.contexts = [contexts].flat();
    assertContexts(this.contexts);
    const { budget, hostBudget } = options;
    const budgets = budgetsFor(this.contexts, budget);
    const sharedTier = budget instanceof MemoryBudget ? budget.hostTier : undefined;
    const tier =
      hostBudget === undefined ? sharedTier : new HostTier(toBudget(hostBudget, 'The hostBudget'));
    this.#hostCache = tier && new HostCache(tier, model, this.contexts[0]);
    this.#devices = this.contexts.map(
      (context, i) => new DeviceCache(model, context, budgets[i], this.#hostCache),
    );
    for (const device of this.#devices) {
      const others = this.#devices.filter((other) => other !== device);
      this.#orders.set(device.context, { on: [device], prefer: [device, ...others] });
    }
    dropped.register(this, [this.#devices, this.#hostCache], this);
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
    checkOptions(options);
    const claim = accept(await device.request(this.model.resolveAll(ranges), 'load', options));
    for (const entry of claim.entries) device.pin(entry);
    claim.end();
    return { bytes: sumOf(claim.ranges, ({ bytes }) => bytes), bytesRead: claim.bytesRead };
  }

  /**
   * Leases ranges, loading those that are missing and evicting the least useful to fit. When other
   * leases leave no room, it waits for them.
   *
   * @throws {@link CapacityError} at once when the batch could never fit, or after `timeout`.
   */
  async acquire(ranges: Ranges, options: AcquireOptions = {}): Promise<Lease> {
    const streams = streamsOf(options);
    assertWaitOptions(options);
    const device = this.#deviceOf(options.context ?? streams[0]?.context);
    const claim = accept(await device.request(this.model.resolveAll(ranges), 'lease', options));
    return device.lease(claim, streams);
  }

  /**
   * Leases ranges at once, if they are all resident. It also gives nothing while a request that has
   * been overtaken has priority, so fall back on {@link ModelCache.acquire}.
   *
   * @example
   * ```ts
   * using lease = cache.tryAcquire(experts) ?? (await cache.acquire(experts));
   * ```
   */
  tryAcquire(ranges: Ranges, options?: TryAcquireOptions): Lease | undefined {
    const streams = options === undefined ? [] : streamsOf(options);
    if (options !== undefined) assertWaitOptions(options);
    const device = this.#deviceOf(options?.context ?? streams[0]?.context);
    const claim = device.tryRequest(this.model.resolveAll(ranges), options?.label);
    return claim && device.lease(claim, streams);
  }

  /**
   * Starts loading ranges that will soon be acquired. It gives way to misses, and never waits for
   * room. The promise may be ignored: it resolves to whether they were loaded, and never rejects. Bad
   * arguments throw at once.
   */
  prefetch(ranges: Ranges, context?: Context, options: LoadOptions = {}): Promise<boolean> {
    const device = this.#deviceOf(context);
    checkOptions(options);
    const { counts } = device;
    return device
      .request(this.model.resolveAll(ranges), 'prefetch', options)
      .then((claim) => {
        for (const entry of accept(claim).entries) entry.cached = true;
        counts.prefetches += claim.misses;
        claim.end();
        return true;
      })
      .catch(() => {
        counts.prefetchesDropped++;
        return false;
      });
  }

  /**
   * Reads ranges into the host tier, or as many as it holds, so that even their first load runs at
   * the speed of the link. Loads do this by themselves, in the background.
   */
  async stage(ranges: Ranges): Promise<void> {
    await this.#host.keep(distinctInOrder(this.model.resolveAll(ranges), this.model.bytes));
  }

  /**
   * Leases ranges in the host tier, reading those that it lacks. Each is contiguous pinned memory, aligned
   * and padded to 256 bytes, which kernels of every context can read over the link. They must not write to it.
   * It evicts to fit, and waits for queued work, but never for a lease to be disposed.
   *
   * @throws {@link CapacityError} when the `hostBudget`, or the host, cannot take the batch.
   * @example
   * ```ts
   * using held = await cache.hold(experts);
   * const table = BigUint64Array.from(experts, (expert) => held.get(expert).address);
   * ```
   */
  async hold(ranges: Ranges, options: HoldOptions = {}): Promise<Lease> {
    const given = streamsOf(options);
    assertWaitOptions(options);
    const streams = given.length > 0 ? given : this.contexts.map(({ stream }) => stream);
    const claim = accept(await this.#host.request(this.model.resolveAll(ranges), options));
    return new Lease(claim, streams);
  }

  /**
   * Loads ranges, and lets this user's other processes and workers use them, read-only, with
   * {@link attachWeights}. They stay resident until the offer is disposed.
   *
   * @throws {@link SharingError} when the name is taken.
   */
  async share(ranges: Ranges, options: ShareOptions = {}): Promise<WeightsOffer> {
    checkOptions(options);
    return offerWeights(this.#deviceOf(options.context), this.model.resolveAll(ranges), options);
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
    const start = toSize(offset, 'The offset', Infinity);
    const length = toSize(bytes, 'The length', Infinity);
    const devices = this.#searchOrder(options);
    for (const device of devices) {
      const memory = device.memoryOf(start, length);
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
    const range = {
      offset: toSize(offset, 'The offset', Infinity),
      bytes: toSize(bytes, 'The length', Infinity),
    };
    return this.#searchOrder(options).find((device) => entryOn(device, range) !== undefined)
      ?.context;
  }

  /** As {@link ModelCache.lookup}, for a tensor that must be resident, or empty. */
  get(tensor: string | Tensor, options?: LookupOptions): TensorMemory;
  /** The same for any range. */
  get(range: RangeLike, options?: LookupOptions): DeviceSlice<'u8'>;
  get(range: RangeLike, options?: LookupOptions): DeviceSlice<'u8'> {
    const wanted = this.model.resolve(range);
    if (wanted.bytes === 0) return withType(this.#searchOrder(options)[0].empty, wanted);
    return withType(
      this.lookup(wanted.offset, wanted.bytes, options) ?? notResident(wanted),
      wanted,
    );
  }

  /**
   * Undoes one load of ranges, given just as they were loaded, on one context or else on all. A range
   * that no other load pins is dropped, at once or when its leases end. Returns how many it found.
   */
  release(ranges: Ranges, context?: Context): number {
    const resolved = distinctInOrder(this.model.resolveAll(ranges), this.model.bytes);
    return sumOf(this.#searchOrder({ on: context }), (device) => device.release(resolved));
  }

  /**
   * Checks resident ranges against the model, by a checksum that a kernel computes and that depends
   * on the order of the bytes. With no context, each is checked on every device that holds it.
   *
   * @throws {@link VerificationError} listing the ranges that differ.
   */
  async verify(ranges: Ranges, context?: Context, options: LoadOptions = {}): Promise<void> {
    const devices = this.#searchOrder({ on: context });
    checkOptions(options);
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
      evictions: total(({ counts }) => counts.evictions),
      prefetches: total(({ counts }) => counts.prefetches),
      prefetchesDropped: total(({ counts }) => counts.prefetchesDropped),
      bytesRead: total(({ loader }) => loader.bytesRead),
      bytesFromHost: total(({ loader }) => loader.bytesFromHost),
      hostBytes: this.#hostCache?.bytes ?? 0,
      usedBytes: total(({ bytes }) => bytes.used),
      pinnedBytes: total(({ bytes }) => bytes.pinned),
      reservedBytes: total(({ heap }) => heap.mappedBytes),
    };
  }

  /** Stops its loads, invalidates its memory and leases, and frees them when that is safe. */
  dispose(): void {
    if (this.#disposed) return;
    this.#disposed = true;
    dropped.unregister(this);
    const onDevices = Promise.all(this.#devices.map((device) => device.dispose()));
    this.#freed = Promise.all([onDevices, this.#hostCache?.dispose(onDevices)]);
  }

  /** The same as {@link ModelCache.dispose}. */
  [Symbol.dispose](): void {
    this.dispose();
  }

  /** Disposes it, and resolves once all its memory has been freed, or a graph or a worker keeps some. */
  async [Symbol.asyncDispose](): Promise<void> {
    this.dispose();
    const draining = [...this.#devices, this.#hostCache].flatMap((part) => [
      ...(part?.draining ?? []),
    ]);
    await unlessKept(draining, this.#freed);
  }

  get #host(): HostCache {
    this.#searchOrder(undefined);
    if (this.#hostCache) return this.#hostCache;
    throw new StateError('INVALID_STATE', 'The cache has no hostBudget');
  }

  #deviceOf(context: Context | undefined): DeviceCache {
    return this.#searchOrder(context === undefined ? undefined : { on: context })[0];
  }

  #searchOrder(options: LookupOptions | undefined): readonly DeviceCache[] {
    if (this.#disposed) throw new StateError('DISPOSED', 'The model cache has been disposed');
    const context = options?.on ?? options?.prefer;
    if (context === undefined || context === null) {
      if (options) checkOptions(options);
      return this.#devices;
    }
    const orders = this.#orders.get(context);
    if (orders) return options?.on ? orders.on : orders.prefer;
    const message = 'Expected one of the contexts that the cache was made with';
    throw new ArgumentError('INVALID_ARGUMENT', message, context);
  }
}

function entryOn(device: DeviceCache, { offset, bytes }: ByteRange): Entry | undefined {
  return device.entryWith(offset, bytes);
}

function notResident(range: ByteRange): never {
  const query = describeRange(range);
  throw new SelectionError(
    'NOT_RESIDENT',
    query,
    `The cache does not hold ${query}. Load it first`,
  );
}
