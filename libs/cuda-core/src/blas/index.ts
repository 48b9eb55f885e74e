/**
 * Matrix products with cuBLAS, which is looked for only when it is first used.
 *
 * @module
 */
/// <reference lib="esnext.disposable" preserve="true" />
import '../base/bundled-require';

export { findBlas } from '../native/native-driver';
export { type Blas, getBlas } from './blas';
export type { BatchedGemmOptions, GemmOptions, GemmResultType, GemmType } from './gemm-options';
