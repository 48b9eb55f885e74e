import type { Context, Stream } from '@warpline/cuda-core';

/** Options of a {@link ModelCache}. */
export interface ModelCacheOptions {
  /**
   * The most device memory to hold on each device, in bytes and counting padding: one figure for
   * all, or one for each context. Without it, the limit is the device's memory.
   */
  readonly budget?: number | bigint | readonly (number | bigint)[];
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

/** Options of {@link ModelCache.acquire}. */
export interface AcquireOptions extends LoadOptions {
  /**
   * The stream or streams that will use the memory, which also say which device is meant. The
   * default is the context's own stream.
   */
  readonly stream?: Stream | readonly Stream[];
  /** Where to put the ranges. The default is the stream's context, or else the cache's first. */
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
  /** Memory that ranges take, with padding. */
  readonly usedBytes: number;
  /** The part of that which only `release` can free. */
  readonly pinnedBytes: number;
  /** Memory allocated from the driver. It never exceeds the budget. */
  readonly reservedBytes: number;
}
