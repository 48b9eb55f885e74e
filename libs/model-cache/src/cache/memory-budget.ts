import {
  ArgumentError,
  checkOptions,
  type Context,
  type Device,
  type DeviceArray,
  DriverError,
  type ScalarName,
  type ScalarType,
  invalidArgument,
  StateError,
  throwIfAborted,
  toSize,
} from '@warpline/cuda-core';
import { quote } from '../errors';
import { assertContexts, assertWaitOptions, toBudget } from './arguments';
import { Claim } from './claim';
import { DeviceBudget } from './device-budget';
import { HostTier } from './host-tier';
import type { ModelCacheOptions, WaitOptions } from './options';

/** Options of a {@link MemoryBudget}. */
export interface MemoryBudgetOptions {
  /** The most pinned host memory in which its caches, together, keep what they have read. */
  readonly hostBudget?: number | bigint;
}

/** How a budget is being used on one device. */
export interface BudgetStats {
  /** Memory that ranges and reservations take. It never exceeds the budget. */
  readonly usedBytes: number;
  /** The part of that which is pinned, leased or reserved, and so cannot be evicted. */
  readonly heldBytes: number;
  /** The part of that which is reserved. */
  readonly reservedBytes: number;
  /** Memory that its caches have from the driver, in whole pages. */
  readonly mappedBytes: number;
  /** Pinned host memory, which serves all devices. */
  readonly hostBytes: number;
  /** Requests that are waiting for room. */
  readonly waiting: number;
}

/** Options of {@link MemoryBudget.reserve}. */
export interface ReserveOptions extends WaitOptions {
  /** Called when another request finds no room, so that you can give up what you keep only in case. */
  readonly onWanted?: () => void;
}

/** Room in a budget for memory of your own. Make one with {@link MemoryBudget.reserve}. */
export interface Reservation extends Disposable {
  /** Its size. */
  readonly bytes: number;
  /** Whether a request is waiting for room that it may be in the way of. */
  readonly wanted: boolean;
  /**
   * Allocates as its context does. Where the device has less than the budget, ranges may have filled it
   * since the room was granted, and this evicts them. It does not count what you allocate.
   */
  alloc<T extends ScalarName>(type: ScalarType<T>, length: number | bigint): DeviceArray<T>;
  /** Changes its size at once, evicting as needed. Gives `false`, and stays as it is, if there is no room. */
  resize(bytes: number | bigint): boolean;
  /** Gives the room back. Dispose the memory first. */
  dispose(): void;
}

/**
 * Memory that the caches of several models share. The least useful ranges of any of them are evicted
 * to make room. It holds nothing itself, and needs no disposal.
 *
 * @example
 * ```ts
 * const budget = new MemoryBudget(20e9, { hostBudget: 60e9 });
 * const caches = models.map((model) => new ModelCache(model, gpu, { budget }));
 * ```
 */
export class MemoryBudget {
  /** The most memory to use on each device. */
  readonly bytes: number;
  /** The most pinned host memory to use, if it has a host tier. */
  readonly hostBudget: number | undefined;
  /** @internal */
  readonly hostTier: HostTier | undefined;
  readonly #devices = new WeakMap<Device, DeviceBudget>();

  /** Makes a budget of `bytes` on each device that it is used on. `Infinity` is the whole device. */
  constructor(bytes: number | bigint, options: MemoryBudgetOptions = {}) {
    checkOptions(options);
    const { hostBudget } = options;
    this.bytes = toBudget(bytes);
    this.hostTier =
      hostBudget === undefined ? undefined : new HostTier(toBudget(hostBudget, 'The hostBudget'));
    this.hostBudget = this.hostTier?.given;
  }

  /**
   * Sets room aside for memory that you allocate yourself, such as a KV cache. It evicts, waits and
   * fails as {@link ModelCache.acquire} does.
   */
  async reserve(
    bytes: number | bigint,
    context: Context,
    options: ReserveOptions = {},
  ): Promise<Reservation> {
    assertContexts([context]);
    assertWaitOptions(options);
    const { onWanted } = options;
    if (onWanted !== undefined && typeof onWanted !== 'function')
      throw invalidArgument('onWanted', 'a function', onWanted);
    throwIfAborted(options.signal);
    const budget = this.on(context.device);
    const claim = new ReservedRoom(budget, context, toSize(bytes, 'The size'), options.label);
    using _listening = claim.follow(options.signal);
    budget.join();
    try {
      await budget.queue.admit(claim, options.timeout);
    } catch (error) {
      budget.leave();
      throw error;
    }
    if (onWanted) budget.onWanted.set(claim, onWanted);
    const dispose = () => claim.end();
    return {
      get bytes() {
        return claim.ownBytes;
      },
      get wanted() {
        return budget.isWanted;
      },
      alloc: (type, length) => claim.alloc(type, length),
      resize: (size) => claim.resize(toSize(size, 'The size')),
      dispose,
      [Symbol.dispose]: dispose,
    };
  }

  /** How it is being used on a context's device. */
  stats(context: Context): BudgetStats {
    assertContexts([context]);
    const { used, held, reserved, mappedBytes, queue } = this.on(context.device);
    const hostBytes = this.hostTier?.heap.bytes ?? 0;
    return {
      usedBytes: used,
      heldBytes: held,
      reservedBytes: reserved,
      mappedBytes,
      hostBytes,
      waiting: queue.length,
    };
  }

  /** @internal */
  on(device: Device): DeviceBudget {
    const budget = this.#devices.get(device) ?? new DeviceBudget(device, this.bytes);
    this.#devices.set(device, budget);
    return budget;
  }
}

/** What caches that were given no budget share. */
const wholeDevice = new MemoryBudget(Infinity);

/** @internal The budget of each of a cache's contexts. */
export function budgetsFor(
  contexts: readonly Context[],
  given: ModelCacheOptions['budget'],
): DeviceBudget[] {
  const budget = given ?? wholeDevice;
  if (budget instanceof MemoryBudget) return contexts.map(({ device }) => budget.on(device));
  const figures = typeof budget === 'object' ? budget : contexts.map(() => budget);
  if (figures.length !== contexts.length) {
    const message = `There are ${figures.length} budgets for ${contexts.length} contexts`;
    throw new ArgumentError('INVALID_ARGUMENT', message, budget, contexts.length);
  }
  return contexts.map(({ device }, i) => new DeviceBudget(device, toBudget(figures[i])));
}

class ReservedRoom extends Claim {
  constructor(
    budget: DeviceBudget,
    context: Context,
    bytes: number,
    readonly label = 'a reservation',
  ) {
    super(budget, context, 'lease');
    this.ownBytes = bytes;
  }

  get key(): string {
    return String(this.serial);
  }

  tryGrant(): boolean {
    const { budget, ownBytes, context } = this;
    if (budget.held + ownBytes > budget.limit) return false;
    if (!budget.evictDownTo(budget.limit - ownBytes)) return false;
    budget.makeRoomToMap(ownBytes);
    budget.trim();
    // The owner's allocation will not evict, so a full device must make way now.
    for (let refusals = 0; context.memoryInfo().free < ownBytes; refusals++) {
      if (!this.relieveDevice(ownBytes, refusals)) return false;
    }
    this.#count(ownBytes);
    return true;
  }

  alloc<T extends ScalarName>(type: ScalarType<T>, length: number | bigint): DeviceArray<T> {
    this.#assertGranted();
    for (let refusals = 0; ; refusals++) {
      try {
        return this.context.alloc(type, length);
      } catch (error) {
        const isFull = error instanceof DriverError && error.code === 'OUT_OF_MEMORY';
        const bytes = isFull ? Number(length) * type.bytes : Infinity;
        if (bytes > this.ownBytes || !this.budget.relieveDevice(this.context, bytes, refusals))
          throw error;
      }
    }
  }

  /** It does not queue, since those who wait may be waiting for the work that needs it to grow. */
  resize(bytes: number): boolean {
    const { budget, context, ownBytes } = this;
    this.#assertGranted();
    if (bytes > ownBytes) {
      const growth = new ReservedRoom(budget, context, bytes - ownBytes);
      const isGranted = growth.tryGrant();
      if (isGranted) this.ownBytes = bytes;
      else budget.askForRoom(growth, this);
      return isGranted;
    }
    this.ownBytes = bytes;
    this.#count(bytes - ownBytes);
    budget.roomChanged();
    return true;
  }

  bytesNeeded(): number {
    return this.ownBytes;
  }

  describe(): string {
    return `${quote(this.label)} (${this.ownBytes} bytes)`;
  }

  end(): void {
    if (!this.budget.queue.granted.has(this)) return;
    this.budget.onWanted.delete(this);
    this.#count(-this.ownBytes);
    this.budget.queue.end(this);
    this.budget.leave();
  }

  #assertGranted(): void {
    if (!this.budget.queue.granted.has(this))
      throw new StateError('DISPOSED', 'The reservation has been disposed');
  }

  #count(bytes: number): void {
    this.budget.used += bytes;
    this.budget.held += bytes;
    this.budget.reserved += bytes;
  }
}
