import type { DeviceSlice, ScalarName } from '@warpline/cuda-core';
import type { DType } from '../dtype';
import type { Engine } from '../engine/engine';
import type { Storage } from '../engine/storage';
import { evaluate, record } from '../fusion/evaluate';
import { Node } from '../fusion/node';
import { NDArray } from '../ndarray';
import { checkLimits, isRowMajor, rowMajor, type Shape, sizeOf } from '../shape';

/** Evaluates an array, and gives the memory that it then views. */
export const storageOf = (x: NDArray): Storage => evaluate(x.engine, x.node);

/** The same values, to be written anew when they are needed. */
export function copyOf({ engine, dtype, shape, node }: NDArray): NDArray {
  return new NDArray(engine, record(engine, 'cast', dtype, shape, [node]));
}

/** The same values in memory, in row-major order. */
export function dense(x: NDArray): NDArray {
  storageOf(x);
  if (isRowMajor(x.shape, x.node.strides)) return new NDArray(x.engine, x.node);
  const copy = copyOf(x);
  storageOf(copy);
  return copy;
}

/** The memory of a dense array. */
export function memoryOf<T extends ScalarName = ScalarName>(x: NDArray): DeviceSlice<T> {
  const { memory } = storageOf(x);
  const start = x.size === 0 ? 0 : x.node.offset;
  return memory.slice(start, start + x.size) as DeviceSlice<T>;
}

export function viewOf(engine: Engine, dtype: DType, shape: Shape, storage: Storage): NDArray {
  const layout = { offset: 0, strides: rowMajor(shape) };
  return new NDArray(engine, Node.view(dtype, shape, storage, layout));
}

/** An array for a kernel to fill from some inputs. */
export function allocate(engine: Engine, dtype: DType, shape: Shape, ...inputs: NDArray[]) {
  const doubts = inputs.map((input) => storageOf(input).doubt);
  const storage = engine.allocate(dtype, sizeOf(checkLimits(shape)));
  for (const doubt of doubts) storage.doubt = engine.checks.join(storage.doubt, doubt);
  return viewOf(engine, dtype, shape, storage);
}

/** The shape of a launch with a thread for each of `count` things. */
export const threadsFor = (count: number) => ({ grid: Math.ceil(count / 256), block: 256 });
