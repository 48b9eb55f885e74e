/// <reference lib="esnext.disposable" preserve="true" />
/**
 * N-dimensional arrays on the GPU, with fused kernels. Start from {@link arrays}.
 *
 * @packageDocumentation
 */

// First, for the `require` that it gives an ES module bundle.
import '@warpline/cuda-core';

export { type Arrays, arrays, type DTypeOption, type Stats, type TensorInfo } from './arrays';
export type { Captured, Results } from './capture';
export type { DType, Scalar } from './dtype';
export type { Nested, TypedArray } from './io/host';
export { NpyError } from './io/npy';
export { type Methods, NDArray, type Operand, type Operations } from './ndarray';
export type * as operations from './operations';
export type { IntegersOptions, NormalOptions, Random, UniformOptions } from './random';
export type { Axes, Shape } from './shape';
