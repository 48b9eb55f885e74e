export type { Kernel, ModuleVariable, PtxModule } from './api';
export {
  type FaultKind,
  KernelFault,
  PtxError,
  PtxSyntaxError,
  type SourceLocation,
  UnsupportedPtxError,
} from './errors';
export type { KernelParam } from './header';
export {
  type AllocationInfo,
  type Checks,
  type DeviceFacts,
  type DeviceHeap,
  type Dim3,
  type Execution,
  EXECUTION_DEFECTS,
  type ExecutionDefect,
  type Footprint,
  type GlobalMemory,
  type LaunchOptions,
  type MemoryRegion,
  type VariableAddresses,
} from './launch';
export { LIMITS } from './limits';
export { parseModule } from './module';
export { encodeTensorMap, type TensorMap } from './tensor-map';
