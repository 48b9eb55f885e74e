import type { PeerRoute, Stream } from '@warpline/cuda-core';

/** Options of {@link Group.copy}. */
export interface CopyOptions {
  /**
   * The stream at the destination. Defaults to its member's own, or for pinned and managed memory to
   * every member's.
   */
  stream?: Stream;
  /**
   * The stream at the source, with the same default. By default, a copy of device memory also waits
   * for other streams that use it.
   */
  sourceStream?: Stream;
  /** Stops a staged copy between chunks, leaving the destination partly written. */
  signal?: AbortSignal;
}

/** Options of {@link Group.broadcast} and {@link Group.scatter}. */
export interface FanOutOptions extends Omit<CopyOptions, 'stream'> {
  /** The stream at each destination. */
  streams?: readonly Stream[];
}

/** Options of {@link Group.gather}. */
export interface GatherOptions extends Omit<CopyOptions, 'sourceStream'> {
  /** The stream at each source. */
  sourceStreams?: readonly Stream[];
}

/** What a copy did. */
export interface CopyResult {
  /** `direct` for one copy by the driver, or `staged` for chunks through pinned host memory. */
  readonly route: PeerRoute;
  /** How many bytes moved: none, if the source was the destination. */
  readonly bytes: number;
}
