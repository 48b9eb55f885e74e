/**
 * Matrix products with cuBLAS, which is looked for only when it is first used.
 *
 * @module
 */
/// <reference lib="esnext.disposable" preserve="true" />
export { findBlas } from '../native/native-driver';
export { type Blas, getBlas } from './blas';
export type { BatchedGemmOptions, GemmOptions, GemmResultType, GemmType } from './gemm-options';
