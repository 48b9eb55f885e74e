import { invalid, outOfRange, refusal, toOptions } from '../checks';
import { promote } from '../dtype';
import { write } from '../fusion/evaluate';
import { engineOf, type NDArray, type Operand, toArrayArgument } from '../ndarray';
import {
  type Axes,
  axesOf,
  broadcastShapes,
  broadcastStrides,
  listOf,
  reshapeStrides,
  sameShape,
  type Shape,
  show,
  sizeOf,
  toAxes,
  toAxis,
  toShape,
} from '../shape';
import { assignable, cast } from './apply';
import { allocate, copyOf, dense, storageOf } from './dense';
import { type Change, relayout } from './relayout';

/**
 * What to take of one axis: an index, which drops the axis, or `[start, stop, step]` as in a Python
 * slice. `[]` is the whole axis, and `[null, null, -1]` reverses it.
 */
export type Slice =
  number | readonly [start?: number | null, stop?: number | null, step?: number | null];

/** The axis to work along. */
export interface AxisOption {
  /** Negative ones count from the last. */
  axis?: number;
}

const view = (x: NDArray, shape: Shape, change: Change) => relayout(x, shape, change) as NDArray;

/** The same elements in another shape, of which one size may be -1. It copies only where it must. */
export function reshape(x: NDArray, shape: number | Shape): NDArray {
  const sizes = listOf(shape);
  const free = sizes.indexOf(-1);
  const known = toShape(free < 0 ? sizes : sizes.with(free, 1));
  const to = free < 0 ? known : known.with(free, Math.floor(x.size / sizeOf(known)));
  if (sizeOf(to) !== x.size) throw refusal(`Shape ${show(x.shape)} cannot become ${show(sizes)}`);
  const change: Change = ({ offset, strides }) => {
    const changed = reshapeStrides(x.shape, strides, to);
    return changed && { offset, strides: changed };
  };
  return relayout(x, to, change) ?? view(dense(x), to, change);
}

/** A view with the axes in the given order. */
export function permuteDims(x: NDArray, axes: readonly number[]): NDArray {
  const order = toAxes(axes, x.shape);
  if (order.length !== x.ndim) throw invalid('The axes', `all those of ${show(x.shape)}`, axes);
  const permute = (values: Shape) => order.map((axis) => values[axis]);
  return view(x, permute(x.shape), ({ offset, strides }) => ({
    offset,
    strides: permute(strides),
  }));
}

/** As `permuteDims`. By default it reverses the axes. */
export function transpose(x: NDArray, axes?: readonly number[]): NDArray {
  return permuteDims(x, axes ?? axesOf(x.shape).reverse());
}

/** A view with the last two axes swapped. */
export function matrixTranspose(x: NDArray): NDArray {
  return moveaxis(x, -2, -1);
}

/** A view with one axis moved. */
export function moveaxis(x: NDArray, source: number, destination: number): NDArray {
  const from = toAxis(source, x.ndim);
  const others = axesOf(x.shape).toSpliced(from, 1);
  return permuteDims(x, others.toSpliced(toAxis(destination, x.ndim), 0, from));
}

/** A view that repeats the array to fill a shape. */
export function broadcastTo(x: NDArray, shape: Shape): NDArray {
  const to = toShape(shape);
  if (!sameShape(broadcastShapes(x.shape, to), to)) {
    throw refusal(`Shape ${show(x.shape)} does not broadcast to ${show(to)}`);
  }
  return view(x, to, ({ offset, strides }) => ({
    offset,
    strides: broadcastStrides(x.shape, strides, to),
  }));
}

/** A view with a new axis of size 1, by default the first. */
export function expandDims(x: NDArray, options?: AxisOption): NDArray {
  const { axis = 0 } = toOptions(options, 'axis');
  return reshape(x, x.shape.toSpliced(toAxis(axis, x.ndim + 1), 0, 1));
}

/** A view without some axes of size 1, by default all of them. */
export function squeeze(x: NDArray, options?: { axis?: Axes }): NDArray {
  const { axis = axesOf(x.shape).filter((i) => x.shape[i] === 1) } = toOptions(options, 'axis');
  const axes = toAxes(axis, x.shape);
  if (axes.some((i) => x.shape[i] !== 1))
    throw invalid('An axis', `of size 1 in ${show(x.shape)}`, axis);
  return reshape(
    x,
    x.shape.filter((_, i) => !axes.includes(i)),
  );
}

/** A view with some axes reversed, by default all of them. */
export function flip(x: NDArray, options?: { axis?: Axes }): NDArray {
  const axes = toAxes(toOptions(options, 'axis').axis, x.shape);
  return slice(x, ...x.shape.map((_, i): Slice => [null, null, axes.includes(i) ? -1 : 1]));
}

/** The first index, the step and the length of a slice. A step of 0 drops the axis. */
function resolve(part: Slice, size: number): [number, number, number] {
  if (typeof part === 'number' && Number.isInteger(part)) {
    if (part < -size || part >= size) throw outOfRange(part, size);
    return [part < 0 ? part + size : part, 0, 1];
  }
  const whole = (bound: unknown) => bound == null || Number.isInteger(bound);
  if (!Array.isArray(part) || part.length > 3 || !part.every(whole) || part[2] === 0) {
    throw invalid('A slice', 'an integer, or [start, stop, step] with a step other than 0', part);
  }
  const step = part[2] ?? 1;
  const [low, high] = step > 0 ? [0, size] : [-1, size - 1];
  const [start, stop] = (step > 0 ? [low, high] : [high, low]).map((otherwise, i) => {
    const bound = part[i];
    return bound == null
      ? otherwise
      : Math.min(Math.max(bound < 0 ? bound + size : bound, low), high);
  });
  const length = Math.max(0, Math.ceil((stop - start) / step));
  return [length > 0 ? start : 0, length > 1 ? step : 1, length];
}

/** A view of part of the array. `slice(x, 0, [1, 5], [null, null, 2])` is NumPy's `x[0, 1:5, ::2]`. */
export function slice(x: NDArray, ...slices: Slice[]): NDArray {
  if (slices.length > x.ndim)
    throw refusal(`Shape ${show(x.shape)} cannot take ${slices.length} slices`);
  const parts = x.shape.map((size, axis) =>
    resolve(axis < slices.length ? slices[axis] : [], size),
  );
  const kept = axesOf(x.shape).filter((axis) => parts[axis][1] !== 0);
  const shape = kept.map((axis) => parts[axis][2]);
  return view(x, shape, ({ offset, strides }) => ({
    offset: parts.reduce((sum, [start], axis) => sum + start * strides[axis], offset),
    strides: kept.map((axis) => parts[axis][1] * strides[axis]),
  }));
}

function writeInto(part: NDArray, values: NDArray): void {
  write(part.engine, cast(values, part.dtype).node, storageOf(part), part.node);
}

/** A copy in which the slices hold other values: NumPy's `x[slices] = values`. */
export function withSlice(x: NDArray, slices: readonly Slice[], values: Operand): NDArray {
  if (!Array.isArray(slices)) throw invalid('The slices', 'a list, with one for each axis', slices);
  const result = copyOf(x);
  storageOf(result);
  const part = slice(result, ...slices);
  writeInto(part, broadcastTo(assignable(values, x), part.shape));
  return result;
}

function toList(arrays: readonly NDArray[]): readonly NDArray[] {
  if (!Array.isArray(arrays) || arrays.length === 0)
    throw invalid('The arrays', 'a list of at least one', arrays);
  for (const x of arrays) engineOf(arrays[0], toArrayArgument(x, 'Each of the arrays'));
  return arrays;
}

/** Joins arrays along an axis, by default the first. */
export function concat(arrays: readonly NDArray[], options?: AxisOption): NDArray {
  const [first] = toList(arrays);
  const axis = toAxis(toOptions(options, 'axis').axis ?? 0, first.ndim);
  let [{ dtype }, length] = [first, 0];
  for (const x of arrays) {
    if (x.ndim !== first.ndim || !sameShape(x.shape.with(axis, 0), first.shape.with(axis, 0))) {
      throw refusal(
        `Shapes ${show(first.shape)} and ${show(x.shape)} cannot be joined along axis ${axis}`,
      );
    }
    dtype = promote(dtype, x.dtype);
    length += x.shape[axis];
  }
  const result = allocate(first.engine, dtype, first.shape.with(axis, length));
  let start = 0;
  for (const x of arrays) {
    const before = Array<Slice>(axis).fill([]);
    writeInto(slice(result, ...before, [start, (start += x.shape[axis])]), x);
  }
  return result;
}

/** Joins arrays of one shape along a new axis, by default the first. */
export function stack(arrays: readonly NDArray[], options?: AxisOption): NDArray {
  const odd = toList(arrays).find(({ shape }) => !sameShape(shape, arrays[0].shape));
  if (odd)
    throw refusal(`Shapes ${show(arrays[0].shape)} and ${show(odd.shape)} cannot be stacked`);
  return concat(
    arrays.map((x) => expandDims(x, options)),
    options,
  );
}
