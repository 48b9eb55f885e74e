/// <reference lib="esnext.disposable" preserve="true" />

export { openModel, type OpenModelOptions } from './open-model';
export { Model, type ModelFile } from './model';
export { Metadata, type MetadataEntry, type MetadataType, type MetadataValue } from './metadata';
export type { ByteRange, RangeLike, Ranges } from './range';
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
export { Lease } from './cache/lease';
export type {
  AcquireOptions,
  CacheStats,
  LoadOptions,
  LoadProgress,
  LoadResult,
  LookupOptions,
  ModelCacheOptions,
} from './cache/options';

export {
  CapacityError,
  ModelFileError,
  type ModelFileDetails,
  SelectionError,
  VerificationError,
} from './errors';
