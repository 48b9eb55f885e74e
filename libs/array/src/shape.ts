import { LimitError } from '@warpline/cuda-core';
import { invalid, refusal, toCount } from './checks';

/** The size of each axis, outermost first. */
export type Shape = readonly number[];

/** One axis or several. Negative ones count from the last. */
export type Axes = number | readonly number[];

export const MAX_AXES = 8;
/** Kernels split a position into indices in float64, which is exact well beyond this. */
const MAX_SIZE = 2 ** 46;

/** Where the elements of a view lie in its memory, counted in elements. */
export interface Layout {
  readonly offset: number;
  readonly strides: readonly number[];
}

export const show = (shape: Shape): string => `[${shape.join(', ')}]`;
export const axesOf = (shape: Shape): number[] => shape.map((_, axis) => axis);

export const listOf = (value: number | Shape): Shape =>
  Array.isArray(value) ? value : [value as number];

export function sizeOf(shape: Shape): number {
  let size = 1;
  for (let axis = 0; axis < shape.length; axis++) size *= shape[axis];
  return size;
}

export function sameShape(a: Shape, b: Shape): boolean {
  return a === b || (a.length === b.length && a.every((size, axis) => size === b[axis]));
}

export function checkLimits(shape: Shape): Shape {
  const [size, axes] = [sizeOf(shape), shape.length];
  if (axes > MAX_AXES) {
    throw new LimitError(`An array has at most ${MAX_AXES} axes, not ${axes}`, axes, MAX_AXES);
  }
  if (size <= MAX_SIZE) return shape;
  throw new LimitError(`Shape ${show(shape)} has more than 2^46 elements`, size, MAX_SIZE);
}

export function toShape(value: number | Shape): Shape {
  return checkLimits([...listOf(value)].map((size) => toCount(size, 'Each size in a shape')));
}

export function toAxis(axis: number, count: number): number {
  if (Number.isInteger(axis) && axis >= -count && axis < count) return (axis + count) % count;
  if (count === 0) throw refusal(`An array of shape [] has no axis ${axis}`, axis);
  throw invalid('An axis', `from ${-count} to ${count - 1}`, axis);
}

export function toAxes(axes: Axes | undefined, shape: Shape): number[] {
  if (axes === undefined) return axesOf(shape);
  const list = listOf(axes).map((axis) => toAxis(axis, shape.length));
  if (list.some((axis, i) => list.indexOf(axis) < i)) throw invalid('The axes', 'distinct', axes);
  return list;
}

export function broadcastShapes(a: Shape, b: Shape): Shape {
  if (b.length === 0 || sameShape(a, b)) return a;
  const [long, short] = a.length < b.length ? [b, a] : [a, b];
  const shape = long.map((size, axis) => {
    const other = short[axis - long.length + short.length] ?? 1;
    if (size === other || size === 1 || other === 1) return size === 1 ? other : size;
    throw refusal(`Shapes ${show(a)} and ${show(b)} do not broadcast together`);
  });
  return checkLimits(shape);
}

export function rowMajor(shape: Shape): number[] {
  const strides = shape.slice();
  for (let axis = shape.length - 1, stride = 1; axis >= 0; stride *= shape[axis--]) {
    strides[axis] = stride;
  }
  return strides;
}

export function isRowMajor(shape: Shape, strides: readonly number[]): boolean {
  const wanted = rowMajor(shape);
  return shape.every((size, axis) => size === 1 || strides[axis] === wanted[axis]);
}

export function broadcastStrides(from: Shape, strides: readonly number[], to: Shape): number[] {
  const added = to.length - from.length;
  return to.map((_, axis) =>
    axis < added || from[axis - added] === 1 ? 0 : strides[axis - added],
  );
}

/** The strides that show the same elements in another shape, if there are any. */
export function reshapeStrides(from: Shape, strides: readonly number[], to: Shape) {
  if (sizeOf(to) === 0) return rowMajor(to);
  const result = to.map(() => 0);
  // `left` elements, `stride` apart, have yet to be shared out among the new axes.
  let [left, stride, old] = [1, 1, from.length - 1];
  for (let axis = to.length - 1; axis >= 0; axis--) {
    for (; left % to[axis] !== 0; old--) {
      if (from[old] === 1) continue;
      if (left === 1) stride = strides[old];
      else if (strides[old] !== stride * left) return undefined;
      left *= from[old];
    }
    result[axis] = stride;
    stride *= to[axis];
    left /= to[axis];
  }
  return result;
}
