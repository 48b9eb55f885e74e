import { DTYPES } from '../dtype';
import { Node } from '../fusion/node';
import { tallyModule } from '../kernels/generated/tally';
import { NDArray } from '../ndarray';
import { apply, constant } from './apply';
import { dense, memoryOf, storageOf, threadsFor } from './dense';
import { add, multiply } from './elementwise';

/**
 * Reads along an axis at int64 indices that are known to be in range. In the result, `count` axes of
 * the indices stand in its place, and the indices broadcast against the others.
 */
export function gather(x: NDArray, indices: NDArray, axis: number, count = 1): NDArray {
  const storage = storageOf(x);
  const { offset, strides } = x.node;
  const ones = Array<number>(count).fill(1);
  const layout = { offset, strides: strides.toSpliced(axis, 1, ...ones) };
  const starts = new NDArray(
    x.engine,
    Node.address(x.shape.toSpliced(axis, 1, ...ones), storage, layout),
  );
  const addresses = add(starts, multiply(indices, strides[axis] * DTYPES[x.dtype].bytes));
  return apply('gather', 'int64', x.dtype, addresses);
}

/** For each of `length` places, the last position whose target it is, or -1. A target may be -1 too. */
export function invert(targets: NDArray, length: number): NDArray {
  const { engine, size } = targets;
  const [from, sources] = [dense(targets), dense(constant(engine, 'int64', [length], -1))];
  storageOf(sources).doubt = engine.checks.join(undefined, storageOf(from).doubt);
  engine.launch(tallyModule, 'invert', threadsFor(size), memoryOf(from), size, memoryOf(sources));
  return sources;
}
