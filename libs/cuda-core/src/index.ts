/// <reference lib="esnext.disposable" preserve="true" />
/**
 * Safe CUDA driver bindings. Start from {@link openCuda}.
 *
 * @packageDocumentation
 */

import './base/bundled-require';

export {
  type CompileLibraryOptions,
  type Cuda,
  openContext,
  type OpenContextOptions,
  openCuda,
  type OpenOptions,
} from './api/cuda';
export type { Backend, ImageKind } from './driver/seam';
export {
  checkOptions,
  invalid as invalidArgument,
  type Size,
  throwIfAborted,
  toSize,
} from './base/checks';
export { firstWhere } from './base/first-where';
export { roundUp } from './base/round-up';
export type { Owned, Resource } from './api/resource';

export type {
  ComputeCapability,
  Device,
  DeviceLimits,
  GreenContextOptions,
  PartitionOptions,
} from './api/device';
export type { DeviceAttribute } from './driver/device-attribute';
export {
  Context,
  type ContextLimit,
  type MemoryInfo,
  type StreamPriorities,
  type UploadOptions,
} from './api/context';
export type { ContextKind } from './engine/context/context-state';

export type { ManagedOptions, PinnedOptions, WrapOptions } from './api/memory/allocate';
export type { MemoryKind } from './engine/memory/allocation';
export { DeviceArray, DeviceSlice, type DownloadOptions } from './api/memory/device-slice';
export {
  type Advice,
  HostSlice,
  ManagedArray,
  ManagedSlice,
  PinnedArray,
} from './api/memory/host-slice';
export type { SharedHandle, SharedMemory, ShareOptions } from './api/memory/shared-memory';
export type {
  MapOptions,
  Mapping,
  PhysicalMemory,
  VirtualArray,
} from './api/memory/virtual-memory';
export type { PeerRoute } from './transfer/peer-copy';
export type { FileRange, ReadOptions, ReadResult } from './api/memory/read-file';
export type { PeerCopyOptions, TransferOptions } from './api/memory/transfer-options';

export type { CudaEvent } from './api/stream/event';
export type { Fence } from './engine/queue/fence';
export { type NativeWork, type OnStream, Stream, type StreamOptions } from './api/stream/stream';
export type { Graph } from './api/stream/graph';

export type { ModuleImage } from './api/module/image';
export { findNvrtc } from './api/module/compile-for';
export type { Library } from './api/module/library';
export type { LoadModuleOptions } from './api/module/load-module';
export type { Module } from './api/module/module';
export { type BlockNeeds, checkBlockLimits, registerCap } from './api/kernel/block-limits';
export type {
  ArgumentsOf,
  BlockShape,
  Kernel,
  LaunchOptions,
  SuggestedBlock,
} from './api/kernel/kernel';
export type { CppArgument, CppSignature } from './api/kernel/cpp-signature';
export type { KernelAttributes } from './api/kernel/kernel-limits';
export type { Dim3 } from './api/kernel/launch-shape';

export { array, bool, ptr, struct, type StructOptions } from './api/types/composite';
export type { FloatCodec } from '@warpline/ptx/float';
export type { ArgumentOf, ParameterType } from './api/types/parameter-type';
export { TensorMap, tensorMap, type TensorMapOptions } from './api/types/tensor-map';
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
} from './api/types/scalar';
export type {
  HostArrayFor,
  HostArrays,
  NewHostArray,
  OtherHostArrays,
  ScalarName,
  ScalarNameOf,
  ScalarType,
  ScalarValue,
} from './api/types/scalar';

export * from './nvrtc';
export {
  AbortError,
  ArgumentError,
  DriverError,
  type FailureReport,
  FileReadError,
  type LibraryAttempt,
  LimitError,
  StateError,
  UnavailableError,
  UnsupportedError,
  WarplineError,
} from './base/errors';
