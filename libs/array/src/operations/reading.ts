import type { DeviceSlice, ScalarName } from '@warpline/cuda-core';
import { refusal, toOptions } from '../checks';
import { isHalf, type Scalar } from '../dtype';
import { plan as planOf } from '../fusion/evaluate';
import { type Nested, toNested, type TypedArray } from '../io/host';
import { type NDArray, run } from '../ndarray';
import { isRowMajor } from '../shape';
import { cast } from './apply';
import { copyOf, dense, memoryOf, storageOf } from './dense';

/** How memory is shared with code outside the library. */
export interface SharingOptions {
  /**
   * A promise that nothing will write to the memory. Operations that read it can then be put off and
   * fused. Otherwise each runs at once, so that a later write cannot change its result.
   */
  constant?: boolean;
}

/** Queues the kernels that compute an array, so that later uses read it from memory. It gives the same array. */
export function evaluate(x: NDArray): NDArray {
  storageOf(x);
  return x;
}

/** The kernels that evaluating an array would run, in order. Each is text, with a line for each step. */
export function plan(x: NDArray): string[] {
  return planOf(x.node);
}

/** The elements in row-major order. bool gives a `Uint8Array`, and 16-bit floats a `Float32Array`. */
export async function data(x: NDArray): Promise<TypedArray> {
  using values = run(() => dense(isHalf(x.dtype) ? cast(evaluate(x), 'float32') : x));
  return await x.engine.download(storageOf(values), memoryOf(values));
}

/** The elements as nested lists. */
export async function toArray(x: NDArray): Promise<Nested> {
  return toNested(await data(x), x.dtype, x.shape);
}

/** The value of an array that has one element. */
export async function item(x: NDArray): Promise<Scalar> {
  if (x.size !== 1) throw refusal(`${x} has ${x.size} elements, not one`, x);
  return toNested(await data(x), x.dtype, []) as Scalar;
}

/** Keeps an array from being collected while only its memory is referred to. */
const owners = new WeakMap<DeviceSlice, NDArray>();

/**
 * The array's elements in row-major order, for a kernel of yours on the same stream. It lasts until
 * the array is disposed. Writing to it changes this array and the views taken of it from now on.
 * Where earlier results or views need the old values, the array first gets a copy of its own.
 */
export function memory(x: NDArray, options?: SharingOptions): DeviceSlice<ScalarName> {
  const { constant } = toOptions(options, 'constant');
  const { mutable, account, references } = storageOf(x);
  const alone = account && references === 1 && x.node.references === 1;
  if (!isRowMajor(x.shape, x.node.strides) || !(constant || mutable || alone)) {
    x.hold.replace(evaluate(copyOf(x)).node);
  }
  if (!constant) storageOf(x).mutable = true;
  const slice = memoryOf(x);
  owners.set(slice, x);
  return slice;
}
