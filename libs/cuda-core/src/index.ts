/// <reference lib="esnext.disposable" preserve="true" />
/**
 * Safe CUDA driver bindings. Start from {@link openCuda}.
 *
 * @packageDocumentation
 */

export { type CompileLibraryOptions, type Cuda, openCuda, type OpenOptions } from './cuda';
export type { Backend, FailureReport, ImageKind } from './driver/seam';
export type { Size } from './runtime/checks';
export type { Owned, Resource } from './runtime/resource';

export type {
  ComputeCapability,
  Device,
  DeviceLimits,
  GreenContextOptions,
  PartitionOptions,
} from './device/device';
export type { DeviceAttribute } from './device/device-state';
export {
  Context,
  type ContextLimit,
  type MemoryInfo,
  type StreamPriorities,
  type UploadOptions,
} from './context/context';
export type { ContextKind } from './context/context-state';

export type { ManagedOptions, PinnedOptions } from './memory/allocate';
export type { MemoryKind } from './memory/allocation';
export { DeviceArray, DeviceSlice, type DownloadOptions } from './memory/device-slice';
export {
  type Advice,
  HostSlice,
  ManagedArray,
  ManagedSlice,
  PinnedArray,
} from './memory/host-slice';
export type { PeerCopyOptions, PeerRoute } from './transfer/peer-copy';
export type { FileRange, ReadOptions, ReadResult } from './transfer/read-file';
export type { TransferOptions } from './transfer/transfer';

export type { CudaEvent } from './stream/event';
export type { Fence } from './stream/fence';
export { type OnStream, Stream, type StreamOptions } from './stream/stream';
export type { Graph } from './graph/graph';

export type { ModuleImage } from './module/image';
export type { Library } from './module/library';
export type { LoadModuleOptions } from './module/load-module';
export type { Module } from './module/module';
export { type BlockNeeds, checkBlockLimits, registerCap } from './kernel/block-limits';
export type {
  ArgumentsOf,
  BlockShape,
  Kernel,
  LaunchOptions,
  SuggestedBlock,
} from './kernel/kernel';
export type { KernelAttributes } from './kernel/kernel-limits';
export type { Dim3 } from './kernel/launch-shape';

export { array, bool, ptr, struct, type StructOptions } from './types/composite';
export type { FloatCodec } from './types/narrow-float';
export type { ArgumentOf, ParameterType } from './types/parameter-type';
export {
  bf16,
  f16,
  f32,
  f64,
  i16,
  i32,
  i64,
  i8,
  scalarTypes,
  u16,
  u32,
  u64,
  u8,
} from './types/scalar';
export type { HostArrays, ScalarName, ScalarNameOf, ScalarType, ScalarValue } from './types/scalar';

export * from './nvrtc';
export {
  AbortError,
  ArgumentError,
  DriverError,
  FileReadError,
  type LibraryAttempt,
  LimitError,
  StateError,
  UnavailableError,
  UnsupportedError,
  WarplineError,
} from './errors';
