import { LimitError } from '@warpline/cuda-core';
import { invalid, refusal, toCount, toOptions } from '../checks';
import { isFloat, limitsOf, toValue } from '../dtype';
import { fromNested } from '../io/host';
import { tallyModule } from '../kernels/generated/tally';
import { engineOf, type NDArray, run } from '../ndarray';
import { rowMajor, sameShape, show, sizeOf } from '../shape';
import { cast, constant, positions, wrongArray } from './apply';
import { dense, memoryOf, storageOf } from './dense';
import * as each from './elementwise';
import { gather, invert } from './gather';
import { item, toArray } from './reading';
import { max, min } from './reductions';
import { cumulativeSum } from './scan';
import { toRanks } from './sort-keys';
import { argsort, searchsorted } from './sorting';
import { concat, reshape, slice, stack } from './views';

/** The result of `unique`. All but the values are int64. */
export interface Unique {
  /** Each distinct element once, in order. */
  values: NDArray;
  /** How often each occurs. */
  counts: NDArray;
  /** Where each first occurs, in the flattened array. */
  indices: NDArray;
  /** For each element of the array, its position among the values. */
  inverseIndices: NDArray;
}

/** Options of `histogram`. */
export interface HistogramOptions {
  /** How many bins of equal width, 10 by default, or a list of their edges. */
  bins?: number | readonly number[];
  /** Where bins of equal width start and end. By default, at the least and the greatest element. */
  range?: readonly [number, number];
}

/** The result of `histogram`. */
export interface Histogram {
  /** The elements in each bin, as int64. A bin includes its left edge, and the last its right one too. */
  counts: NDArray;
  /** The edges, of which there is one more. */
  edges: NDArray;
}

/** What fits in the 48 KiB of shared memory that every device has. */
const MAX_SHARED_BINS = 12288;
const MAX_BINS = 2 ** 24;

/** How often each integer from 0 to `length` - 1 occurs, as int64. Any other is an error. */
export function bincount(x: NDArray, length: number): NDArray {
  const { engine, size } = x;
  if (isFloat(x.dtype)) throw wrongArray('What is counted', 'integers', x);
  const signed = x.dtype === 'uint64' ? each.minimum(x, limitsOf('int64')[1]) : x;
  const values = dense(cast(signed, /64|uint32/.test(x.dtype) ? 'int64' : 'int32'));
  const counts = dense(constant(engine, 'int64', [toCount(length, 'The length')], 0));
  const [fault, doubt] = engine.checks.open(engine.checks.join(undefined, storageOf(values).doubt));
  storageOf(counts).doubt = doubt;
  const inShared = length <= MAX_SHARED_BINS;
  const grid = Math.max(1, Math.min(Math.ceil(size / 8192), 8 * engine.context.sms));
  const launch = { grid, block: 256, sharedBytes: inShared ? 4 * length : 0 };
  const args = [memoryOf(values), size, memoryOf(counts), length, +inShared, fault] as const;
  engine.launch(tallyModule, `count<${values.dtype}>`, launch, ...args);
  return counts;
}

/** The positions of the elements that are true, in a flat array of bool. */
async function positionsOf(flags: NDArray): Promise<NDArray> {
  using ends = run(() => cumulativeSum(flags, { includeInitial: flags.size === 0 }));
  using last = ends.slice(-1);
  const count = Number(await item(last));
  return run(() => invert(each.where(flags, each.subtract(ends, 1), -1), count));
}

/** The flattened array as it is now, for an operation that will wait before reading it. */
const flattened = (x: NDArray) => reshape(each.astype(x, x.dtype), x.size);

/** The indices of the nonzero elements: an array of int64 for each axis. */
export async function nonzero(x: NDArray): Promise<NDArray[]> {
  if (x.ndim === 0) throw wrongArray('What is searched', 'of at least one axis', x);
  using flags = run(() => cast(flattened(x), 'bool'));
  using found = await positionsOf(flags);
  return run(() =>
    rowMajor(x.shape).map((stride, axis) =>
      each.remainder(each.floorDivide(found, stride), x.shape[axis]),
    ),
  );
}

/** The entries where a mask over the first axes is true: NumPy's `x[condition]`. */
export async function mask(x: NDArray, condition: NDArray): Promise<NDArray> {
  engineOf(x, condition);
  if (condition?.dtype !== 'bool') throw wrongArray('A mask', 'an array of bool', condition);
  if (!sameShape(condition.shape, x.shape.slice(0, condition.ndim))) {
    throw refusal(`A mask of shape ${show(condition.shape)} does not fit shape ${show(x.shape)}`);
  }
  const entry = x.shape.slice(condition.ndim);
  using rows = run(() => reshape(flattened(x), [condition.size, sizeOf(entry)]));
  using flags = run(flattened, condition);
  using found = await positionsOf(flags);
  return run(() =>
    reshape(dense(gather(rows, reshape(found, [found.size, 1]), 0)), [found.size, ...entry]),
  );
}

/** The distinct elements. As in `numpy.unique`, all NaNs count as one. */
export async function unique(x: NDArray): Promise<Unique> {
  const { engine, size } = x;
  using flat = run(flattened, x);
  using order = run(argsort, flat);
  using firsts = run(() => {
    const ranks = dense(toRanks(gather(flat, order, 0)));
    const changes = each.notEqual(slice(ranks, [1]), slice(ranks, [0, -1]));
    return concat([constant(engine, 'bool', [Math.min(size, 1)], true), changes]);
  });
  using starts = await positionsOf(firsts);
  return run(() => {
    const indices = dense(gather(order, starts, 0));
    const bounds = concat([starts, positions(engine, [1], [0], size)]);
    const groups = each.subtract(gather(cumulativeSum(firsts), invert(order, size), 0), 1);
    return {
      values: dense(gather(flat, indices, 0)),
      counts: each.subtract(slice(bounds, [1]), starts),
      indices,
      inverseIndices: reshape(groups, x.shape),
    };
  });
}

async function rangeOf(x: NDArray): Promise<readonly number[]> {
  if (x.size === 0) return [0, 1];
  using ends = run(() => stack([min(x), max(x)]));
  return (await toArray(ends)) as number[];
}

function evenEdges(bins: number, range: readonly number[]): number[] {
  if (range?.length !== 2 || !range.every(Number.isFinite) || range[0] > range[1]) {
    throw invalid("A histogram's range", 'two finite numbers, in order', range);
  }
  const [low, high] = range[0] === range[1] ? [range[0] - 0.5, range[0] + 0.5] : range;
  return Array.from({ length: bins + 1 }, (_, i) =>
    i < bins ? i * ((high - low) / bins) + low : high,
  );
}

/** Guesses each bin by arithmetic, and moves it by one where that disagrees with the edges. */
function evenBins(x: NDArray, edges: NDArray, list: readonly number[]): NDArray {
  const bins = list.length - 1;
  const scaled = each.multiply(
    each.subtract(cast(x, 'float64'), list[0]),
    bins / (list[bins] - list[0]),
  );
  const guess = cast(each.clip(cast(scaled, 'int32'), { min: 0, max: bins - 1 }), 'int64');
  const below = each.less(x, gather(edges, guess, 0));
  const above = each.greaterEqual(x, gather(slice(edges, [1]), guess, 0));
  return each.add(each.subtract(guess, below), above);
}

/** Counts the elements in bins. Those outside them, and NaN, are left out. */
export async function histogram(x: NDArray, options?: HistogramOptions): Promise<Histogram> {
  const { bins = 10, range } = toOptions(options, 'bins', 'range');
  const even = !Array.isArray(bins);
  const dtype = even && isFloat(x.dtype) && x.dtype !== 'float64' ? 'float32' : 'float64';
  if (even && toCount(bins as number, 'The bins', 1) > MAX_BINS) {
    throw new LimitError(
      `A histogram has at most 2^24 bins, not ${bins}`,
      bins as number,
      MAX_BINS,
    );
  }
  using values = run(() => cast(flattened(x), dtype));
  const list: number[] = even ? evenEdges(bins as number, range ?? (await rangeOf(values))) : bins;
  const held = (edge: number) => toValue(edge, dtype);
  const follows = (a: number, b: number) => (even ? held(b) > held(a) : b >= a);
  if (list.length < 2 || list.some((edge, i) => i > 0 && !follows(list[i - 1], edge))) {
    throw invalid(`The edges of the bins, in ${dtype},`, 'two or more rising numbers', list);
  }
  return run(() => {
    const [edges, count] = [fromNested(x.engine, list, dtype), list.length - 1];
    const found = even
      ? evenBins(values, edges, list)
      : each.subtract(searchsorted(edges, values, { side: 'right' }), 1);
    const inside = each.logicalAnd(
      each.greaterEqual(values, list[0]),
      each.lessEqual(values, list[count]),
    );
    const bin = each.where(inside, each.minimum(cast(found, 'int32'), count - 1), count);
    return { counts: slice(bincount(bin, count + 1), [0, count]), edges };
  });
}
