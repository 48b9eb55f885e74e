import { invalid, refusal, toOptions } from '../checks';
import { type DType, isFloat, isHalf, sumDType } from '../dtype';
import { record } from '../fusion/evaluate';
import type { Reducer } from '../fusion/reducers';
import { NDArray } from '../ndarray';
import { type Axes, rowMajor, show, sizeOf, toAxes } from '../shape';
import { cast, positions } from './apply';
import {
  abs,
  divide,
  exp,
  multiply,
  notEqual,
  pow,
  reciprocal,
  sqrt,
  square,
  subtract,
} from './elementwise';

/** What a reduction goes over. */
export interface ReduceOptions {
  /** The axes to reduce. By default, all of them. */
  axis?: Axes;
  /** Keep them, with size 1, so that the result broadcasts against the input. */
  keepdims?: boolean;
}

/** Options of `sum` and `prod`. */
export interface SumOptions extends ReduceOptions {
  /** The result's dtype. By default the input's, except that integers and bool give 64 bits. */
  dtype?: DType;
}

/** Options of `variance` and `std`. */
export interface VarianceOptions extends ReduceOptions {
  /** Taken from the count before dividing: 0 for a population, which is the default, or 1 for a sample. */
  correction?: number;
}

/** Options of `norm`. */
export interface NormOptions extends ReduceOptions {
  /** The power: 2 by default. 0 counts the nonzero elements, and `Infinity` finds the largest. */
  ord?: number;
}

function reduce(reducer: Reducer, x: NDArray, { axis, keepdims }: ReduceOptions): NDArray {
  const { engine } = x;
  const axes = toAxes(axis, x.shape).sort();
  const shape = keepdims
    ? x.shape.map((size, i) => (axes.includes(i) ? 1 : size))
    : x.shape.filter((_, i) => !axes.includes(i));
  if (reducer !== 'argmax' && reducer !== 'argmin') {
    return new NDArray(engine, record(engine, reducer, x.dtype, shape, [x.node], axes));
  }
  const row = x.shape.map((size, i) => (axes.includes(i) ? size : 1));
  const inputs = [x.node, positions(engine, row, rowMajor(row)).node];
  return new NDArray(engine, record(engine, reducer, 'int64', shape, inputs, axes));
}

const over = (options?: ReduceOptions) => toOptions(options, 'axis', 'keepdims');
const countOf = (x: NDArray, axis?: Axes) => sizeOf(toAxes(axis, x.shape).map((i) => x.shape[i]));

/** Works in float32 or float64, and rounds once at the end. */
function inFloats(x: NDArray, work: (wide: NDArray) => NDArray): NDArray {
  const dtype = isFloat(x.dtype) ? x.dtype : 'float64';
  return cast(work(cast(x, isHalf(dtype) ? 'float32' : dtype)), dtype);
}

function accumulation(reducer: 'sum' | 'prod') {
  return (x: NDArray, options?: SumOptions): NDArray => {
    const { dtype: wanted, ...rest } = toOptions(options, 'axis', 'keepdims', 'dtype');
    const dtype = sumDType(x.dtype, wanted);
    const wide = isHalf(dtype) ? 'float32' : dtype === 'bool' ? 'int64' : dtype;
    return cast(reduce(reducer, cast(cast(x, dtype), wide), rest), dtype);
  };
}

function extreme(reducer: Reducer) {
  return (x: NDArray, options?: ReduceOptions): NDArray => {
    if (countOf(x, over(options).axis) > 0) return reduce(reducer, x, over(options));
    throw refusal(`There is no ${reducer} over an empty axis of shape ${show(x.shape)}`);
  };
}

/** The sum. */
export const sum = accumulation('sum');
/** The product. */
export const prod = accumulation('prod');
/** The greatest element, or NaN if there is one. */
export const max = extreme('max');
/** The least element, or NaN if there is one. */
export const min = extreme('min');
/** The position of the first greatest element, or of the first NaN. Several axes count as one. */
export const argmax = extreme('argmax');
/** The position of the first least element, or of the first NaN. Several axes count as one. */
export const argmin = extreme('argmin');

/** Whether any element is nonzero. */
export function any(x: NDArray, options?: ReduceOptions): NDArray {
  return reduce('max', cast(x, 'bool'), over(options));
}

/** Whether every element is nonzero. */
export function all(x: NDArray, options?: ReduceOptions): NDArray {
  return reduce('min', cast(x, 'bool'), over(options));
}

/** The mean. Integers give float64. */
export function mean(x: NDArray, options?: ReduceOptions): NDArray {
  return inFloats(x, (wide) =>
    divide(reduce('sum', wide, over(options)), countOf(x, options?.axis)),
  );
}

function meanSquare(x: NDArray, options?: VarianceOptions): NDArray {
  const { correction = 0, ...rest } = toOptions(options, 'axis', 'keepdims', 'correction');
  if (!Number.isFinite(correction)) throw invalid('The correction', 'a number', correction);
  const squares = square(subtract(x, mean(x, { axis: rest.axis, keepdims: true })));
  return divide(reduce('sum', squares, rest), Math.max(0, countOf(x, rest.axis) - correction));
}

/** The mean of the squared distances from the mean. */
export function variance(x: NDArray, options?: VarianceOptions): NDArray {
  return inFloats(x, (wide) => meanSquare(wide, options));
}

/** The standard deviation. */
export function std(x: NDArray, options?: VarianceOptions): NDArray {
  return inFloats(x, (wide) => sqrt(meanSquare(wide, options)));
}

/** The length of the elements as a vector: the standard's `vector_norm`. */
export function norm(x: NDArray, options?: NormOptions): NDArray {
  const { ord = 2, ...rest } = toOptions(options, 'axis', 'keepdims', 'ord');
  if (typeof ord !== 'number' || Number.isNaN(ord)) throw invalid('ord', 'a number', ord);
  return inFloats(x, (wide) => {
    if (ord === 2) return sqrt(sum(square(wide), rest));
    if (ord === 1) return sum(abs(wide), rest);
    if (ord === 0) return sum(notEqual(wide, 0), { ...rest, dtype: wide.dtype });
    if (ord === -Infinity) return min(abs(wide), rest);
    if (ord === Infinity) return (x.size > 0 ? max : sum)(abs(wide), rest);
    return pow(sum(pow(abs(wide), ord), rest), 1 / ord);
  });
}

/** `exp(x) / sum(exp(x))` without overflow, by default along the last axis. */
export function softmax(x: NDArray, options?: { axis?: Axes }): NDArray {
  const rows = { axis: toOptions(options, 'axis').axis ?? -1, keepdims: true };
  return inFloats(x, (wide) => {
    const powers = exp(subtract(wide, reduce('max', wide, rows)));
    return multiply(powers, reciprocal(reduce('sum', powers, rows)));
  });
}
