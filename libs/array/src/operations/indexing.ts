import { ArgumentError } from '@warpline/cuda-core';
import { invalid, outOfRange, refusal, toOptions } from '../checks';
import { isInteger, limitsOf } from '../dtype';
import { fromNested } from '../io/host';
import { engineOf, NDArray, type Operand, toArrayArgument } from '../ndarray';
import { show, toAxis } from '../shape';
import { apply, assignable, wrongArray } from './apply';
import { copyOf } from './dense';
import { less, maximum, minimum, where } from './elementwise';
import { gather, invert } from './gather';
import { type AxisOption, broadcastTo, reshape } from './views';

/** Positions along an axis. Negative ones count from the end. */
export type Indices = NDArray | ArrayLike<number | bigint>;

/** Indices from 0, as int64. A list is checked now, and an array by the kernel that reads it. */
function checked(x: NDArray, indices: Indices, size: number): NDArray {
  if (!(indices instanceof NDArray)) {
    if (typeof indices?.length !== 'number')
      throw invalid('The indices', 'an NDArray or a list', indices);
    const list = Array.from(indices, (given) => {
      const index = typeof given === 'bigint' ? Number(given) : given;
      if (!Number.isInteger(index)) throw invalid('An index', 'an integer', index);
      if (index < -size || index >= size) throw outOfRange(index, size);
      return index < 0 ? index + size : index;
    });
    return fromNested(x.engine, list, 'int64');
  }
  engineOf(x, indices);
  if (!isInteger(indices.dtype)) throw wrongArray('The indices', 'integers', indices);
  if (size === 0 && indices.size > 0)
    throw new ArgumentError(
      'OUT_OF_BOUNDS',
      `An empty axis of shape ${show(x.shape)} has no index`,
    );
  const signed = indices.dtype === 'uint64' ? minimum(indices, limitsOf('int64')[1]) : indices;
  return apply('index', 'int64', 'int64', signed, size);
}

function axisOf(x: NDArray, options: AxisOption | undefined): number {
  return toAxis(toOptions(options, 'axis').axis ?? 0, x.ndim);
}

const padded = (x: NDArray, axes: number) =>
  reshape(x, [...x.shape, ...Array<number>(axes).fill(1)]);

/** The entries of an axis, by default the first, at some indices. Their shape takes that axis's place. */
export function take(x: NDArray, indices: Indices, options?: AxisOption): NDArray {
  const axis = axisOf(x, options);
  const [size, after] = [x.shape[axis], x.ndim - 1 - axis];
  if (indices instanceof NDArray)
    return gather(x, checked(x, padded(indices, after), size), axis, indices.ndim);
  return gather(x, padded(checked(x, indices, size), after), axis);
}

/** One element for each index, along an axis, by default the last. It takes what `argsort` gives. */
export function takeAlongAxis(x: NDArray, indices: NDArray, options?: AxisOption): NDArray {
  const axis = toAxis(toOptions(options, 'axis').axis ?? -1, x.ndim);
  const clash = (size: number, i: number) =>
    i !== axis && size !== 1 && ![1, size].includes(x.shape[i]);
  if (toArrayArgument(indices, 'The indices').ndim !== x.ndim || indices.shape.some(clash)) {
    throw refusal(`Indices of shape ${show(indices.shape)} do not fit shape ${show(x.shape)}`);
  }
  return gather(x, checked(x, indices, x.shape[axis]), axis);
}

/**
 * A copy in which the entries of an axis at some indices hold other values: the opposite of `take`.
 * Where an index repeats, the last wins.
 */
export function scatter(
  x: NDArray,
  indices: Indices,
  values: Operand,
  options?: AxisOption,
): NDArray {
  const axis = axisOf(x, options);
  const targets = checked(x, indices, x.shape[axis]);
  const entries = broadcastTo(assignable(values, x), x.shape.toSpliced(axis, 1, ...targets.shape));
  if (targets.size === 0) return copyOf(x);
  const sources = padded(invert(targets, x.shape[axis]), x.ndim - 1 - axis);
  if (!(values instanceof NDArray)) return where(less(sources, 0), x, values);
  const listed = reshape(entries, x.shape.with(axis, targets.size));
  return where(less(sources, 0), x, gather(listed, maximum(sources, 0), axis));
}
