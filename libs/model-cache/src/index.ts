/// <reference lib="esnext.disposable" preserve="true" />
/**
 * Puts chosen parts of a model on chosen GPUs. Start from {@link openModel} and {@link ModelCache}.
 *
 * @packageDocumentation
 */

// First, for the `require` that it gives an ES module bundle.
import '@warpline/cuda-core';

export { openModel, type OpenModelOptions } from './open-model';
export { downloadModel, type DownloadOptions } from './hub/download-model';
export type { Model, ModelFile } from './model';
export type { Metadata, MetadataEntry, MetadataType, MetadataValue, Utf8Strings } from './metadata';
export { type ByteRange, paddedBytes, type RangeLike, type Ranges } from './range';
export type { Tensor } from './tensor';
export type { TensorFilter } from './selection';

export {
  planPlacement,
  type DevicePlacement,
  type Placeable,
  type Placement,
  type PlacementOptions,
} from './placement';

export { ModelCache } from './cache/model-cache';
export type { Lease } from './cache/lease';
export {
  type BudgetStats,
  MemoryBudget,
  type MemoryBudgetOptions,
  type Reservation,
  type ReserveOptions,
} from './cache/memory-budget';
export type { TensorMemory } from './cache/tensor-memory';
export { attachWeights, type AttachOptions, type SharedWeights } from './sharing/attach';
export type { WeightsOffer } from './sharing/offer';
export type { SharedRange } from './sharing/manifest';
export type {
  AcquireOptions,
  CacheStats,
  HoldOptions,
  LoadOptions,
  LoadProgress,
  LoadResult,
  LookupOptions,
  ModelCacheOptions,
  ShareOptions,
  TryAcquireOptions,
  WaitOptions,
} from './cache/options';

export {
  CapacityError,
  HubError,
  ModelFileError,
  SelectionError,
  SharingError,
  VerificationError,
} from './errors';
