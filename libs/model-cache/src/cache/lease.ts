import { type Context, type DeviceSlice, StateError, type Stream } from '@warpline/cuda-core';
import { SelectionError } from '../errors';
import { type ByteRange, describeRange, type RangeLike } from '../range';
import type { Arrival, DeviceCache } from './device-cache';
import type { Entry, Window } from './entry';
import { RangeIndex } from './range-index';

interface LeasedRange extends ByteRange {
  readonly entry: Entry;
  window?: Window;
}

/**
 * Keeps some ranges resident. Dispose it as soon as the work that uses them has been queued: they
 * stay until that work has ended. Make one with {@link ModelCache.acquire}.
 */
export class Lease implements Disposable, AsyncDisposable {
  /** Where the ranges are. */
  readonly context: Context;
  /** The bytes that were read from the model for it. */
  readonly bytesRead: number;
  readonly #device: DeviceCache;
  readonly #streams: readonly Stream[];
  readonly #entries: readonly Entry[];
  readonly #ranges = new RangeIndex<LeasedRange>();
  readonly #windows: Window[] = [];
  #drained: Promise<unknown> | undefined;

  /** @internal */
  constructor(device: DeviceCache, arrival: Arrival, streams: readonly Stream[]) {
    const { ranges, entries } = arrival;
    this.context = device.context;
    this.bytesRead = arrival.bytesRead;
    this.#device = device;
    this.#streams = streams;
    this.#entries = entries;
    ranges.forEach(({ offset, bytes }, i) =>
      this.#ranges.add({ offset, bytes, entry: entries[i] }),
    );
    device.leases.add(this);
  }

  /** Whether it, or its cache, has been disposed. */
  get disposed(): boolean {
    return !this.#device.leases.has(this);
  }

  /** The memory of a leased range or tensor, or of a part of one. It is valid until disposal. */
  get(range: RangeLike): DeviceSlice<'u8'> {
    if (this.disposed) throw new StateError('DISPOSED', 'The lease has been disposed');
    const wanted = this.#device.model.resolve(range);
    if (wanted.bytes === 0) return this.#device.empty;
    const leased = this.#ranges.find(wanted.offset, wanted.bytes);
    if (!leased) {
      const query = describeRange(wanted);
      throw new SelectionError('NOT_RESIDENT', query, `The lease does not hold ${query}`);
    }
    const start = wanted.offset - leased.offset;
    leased.window ??= this.#borrow(leased.entry, leased);
    return leased.window.slice(start, start + wanted.bytes);
  }

  /**
   * Invalidates its memory at once. The ranges may be evicted once the work queued so far on its
   * streams, other work that was given its memory, and any graph that captured it are done.
   */
  dispose(): void {
    const { leases, residency, chores } = this.#device;
    if (!leases.delete(this)) return;
    const pending: PromiseLike<void>[] = this.#markStreams();
    for (const window of this.#windows) {
      if (window.inUse) pending.push(window[Symbol.asyncDispose]());
      else window.dispose();
    }
    if (pending.length > 0) {
      this.#drained = Promise.allSettled(pending);
      chores.add(this.#drained, () => residency.letGo(this.#entries));
    } else {
      residency.letGo(this.#entries);
      this.#device.admitWaiting();
    }
  }

  /** The same as {@link Lease.dispose}. */
  [Symbol.dispose](): void {
    this.dispose();
  }

  /** Disposes it, and resolves once no work uses its ranges. */
  async [Symbol.asyncDispose](): Promise<void> {
    this.dispose();
    await this.#drained;
  }

  #borrow(entry: Entry, range: ByteRange): Window {
    const window = entry.borrow(range);
    this.#windows.push(window);
    return window;
  }

  /**
   * Kernels may reach the ranges by address alone, so all the work queued on the lease's streams
   * counts as using an empty window in each slab. Returns what else there is to wait for.
   */
  #markStreams(): PromiseLike<void>[] {
    const onePerSlab = new Map(this.#entries.map((entry) => [entry.slab, entry]));
    for (const stream of this.#streams.filter(({ disposed }) => !disposed)) {
      try {
        const marks = Array.from(onePerSlab.values(), (entry) =>
          this.#borrow(entry, { offset: entry.offset, bytes: 0 }),
        );
        stream.retain(...marks);
      } catch {
        // Its context is gone, has faulted or cannot reach the memory, so its work cannot touch it.
      }
    }
    const disposed = this.#streams.filter((stream) => stream.disposed);
    return disposed.map((stream) => stream[Symbol.asyncDispose]());
  }
}
