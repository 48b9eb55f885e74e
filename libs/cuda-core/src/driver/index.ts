/**
 * The raw C ABI of the CUDA driver, cuBLAS and NCCL. Nothing is checked at this level: a wrong address or
 * handle can crash the process.
 *
 * @module
 */
/// <reference lib="esnext.disposable" preserve="true" />
import '../base/bundled-require';

export type { FieldLayout, Handle, Integer64, Pointer, Status, StructLayout, Text } from './abi';
export * from './blas-functions';
export { type DriverChoice, resolveBackend, resolveDriver } from './driver-choice';
export * from './generated/enums';
export type { DriverFunctionName, DriverFunctions } from './generated/functions';
export * from './generated/structs';
export * from './nccl-functions';
export { resultName } from './result-names';
export type { Backend, Driver, ImageKind } from './seam';
export type { FailureReport } from '../base/errors';
export { nativeNccl } from '../native/native-nccl';
export { nativeDriver } from '../native/native-driver';
