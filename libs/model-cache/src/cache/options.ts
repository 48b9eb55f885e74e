import type { Context, Stream } from '@warpline/cuda-core';
import type { MemoryBudget } from './memory-budget';

/** @internal */
export const DEFAULT_TIMEOUT_MS = 10_000;

/** Options of a {@link ModelCache}. */
export interface ModelCacheOptions {
  /**
   * A {@link MemoryBudget} that it shares with other caches, or a budget of its own in bytes, counting
   * padding: one figure for every device, or one for each context. Without it, the cache shares the
   * device's memory with all others that have none.
   */
  readonly budget?: MemoryBudget | number | bigint | readonly (number | bigint)[];
  /**
   * The most pinned host memory in which to keep what it has read, so that evicted ranges return at
   * the speed of the link. The default is the shared budget's, or else none.
   */
  readonly hostBudget?: number | bigint;
}

/** How far a batch has got. */
export interface LoadProgress {
  /** The bytes that are on the device. */
  readonly bytesDone: number;
  /** The bytes in the batch's distinct ranges. */
  readonly bytesTotal: number;
}

/** Options of {@link ModelCache.load}. */
export interface LoadOptions {
  /** Stops the batch, which then rejects with an `AbortError` and leaves nothing behind. */
  readonly signal?: AbortSignal;
  /** Called as bytes arrive, and once at the end. If it throws, the batch fails with that error. */
  readonly onProgress?: (progress: LoadProgress) => void;
}

/** What a load did. */
export interface LoadResult {
  /** The bytes in the batch's distinct ranges. */
  readonly bytes: number;
  /** The bytes read from the model: fewer where some were resident, more where reads were merged. */
  readonly bytesRead: number;
}

/** Options of a request that may have to wait for room. */
export interface WaitOptions {
  /**
   * How many milliseconds it may wait while nothing in its way ends or loads, before it fails with a
   * {@link CapacityError}. The default is 10,000. It may be `Infinity`.
   */
  readonly timeout?: number;
  /** Names it in the errors of requests that it is in the way of. */
  readonly label?: string;
  /** Stops it, and it then rejects with an `AbortError`. */
  readonly signal?: AbortSignal;
}

/** Options of {@link ModelCache.acquire}. */
export interface AcquireOptions extends LoadOptions, WaitOptions {
  /**
   * The stream or streams that will use the memory, which also say which device is meant. The
   * default is the context's own stream.
   */
  readonly stream?: Stream | readonly Stream[];
  /** Where to put the ranges. The default is the stream's context, or else the cache's first. */
  readonly context?: Context;
}

/** Options of {@link ModelCache.tryAcquire}. */
export type TryAcquireOptions = Pick<AcquireOptions, 'stream' | 'context' | 'label'>;

/** Options of {@link ModelCache.hold}. */
export interface HoldOptions extends LoadOptions, WaitOptions {
  /** The stream or streams whose kernels will read the memory. The default is each context's own. */
  readonly stream?: Stream | readonly Stream[];
}

/** Options of {@link ModelCache.share}. */
export interface ShareOptions extends LoadOptions {
  /** What others attach by, of up to 80 bytes. The default is a random one. */
  readonly name?: string;
  /** Where to put the ranges. The default is the cache's first context. */
  readonly context?: Context;
}

/** Which devices a lookup may answer from. Without either option, they are tried in order. */
export interface LookupOptions {
  /** Try this one first. */
  readonly prefer?: Context;
  /** Try only this one. */
  readonly on?: Context;
}

/** Counts since a cache was made, and the memory that it holds now. */
export interface CacheStats {
  /** Ranges that a load, an acquire or a lookup found resident or already loading. */
  readonly hits: number;
  /** Ranges that they did not. */
  readonly misses: number;
  /** Ranges removed to make room. */
  readonly evictions: number;
  /** Ranges that `prefetch` loaded. */
  readonly prefetches: number;
  /** Calls of `prefetch` that did not fit, or failed. */
  readonly prefetchesDropped: number;
  /** Bytes read from the model. */
  readonly bytesRead: number;
  /** Bytes that came from the host tier instead. */
  readonly bytesFromHost: number;
  /** Pinned host memory that holds parts of the model. */
  readonly hostBytes: number;
  /** Memory that ranges take, with padding. */
  readonly usedBytes: number;
  /** The part of that which only `release` can free. */
  readonly pinnedBytes: number;
  /** Memory allocated from the driver, in whole pages. */
  readonly reservedBytes: number;
}
