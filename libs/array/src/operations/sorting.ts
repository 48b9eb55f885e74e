import { invalid, refusal, toCount, toOptions } from '../checks';
import { fits, isInteger } from '../dtype';
import { engineOf, NDArray, type Operand } from '../ndarray';
import { show, sizeOf, toAxis } from '../shape';
import { cast, commonDType, nodeOf, positions, wrongArray } from './apply';
import { dense } from './dense';
import { add, multiply } from './elementwise';
import { gather } from './gather';
import { min } from './reductions';
import { fromKeys, searchKeys, sortKeys, TILE, toKeys, toRanks } from './sort-keys';
import { concat, expandDims, moveaxis, reshape, slice } from './views';

/** Options of `sort` and `argsort`. */
export interface SortOptions {
  /** The axis to sort along. By default, the last. */
  axis?: number;
  /** Put the greatest first. NaN counts as greater than any number. */
  descending?: boolean;
}

/** Options of `topk`. */
export interface TopkOptions {
  /** The axis to choose along. By default, the last. */
  axis?: number;
  /** `false` chooses the least. NaN counts as greater than any number. */
  largest?: boolean;
}

/** The result of `topk`. */
export interface Topk {
  /** The chosen elements, best first. */
  values: NDArray;
  /** Their positions along the axis, as int64. */
  indices: NDArray;
}

/** The elements in order along an axis. */
export function sort(x: NDArray, options?: SortOptions): NDArray {
  const { axis = -1, descending } = toOptions(options, 'axis', 'descending');
  const keys = sortKeys(toKeys(moveaxis(x, axis, -1), descending), 'keys');
  return moveaxis(fromKeys(keys, x.dtype, descending), -1, axis);
}

/** The positions that would put an axis in order, as int64. Equal elements keep theirs. */
export function argsort(x: NDArray, options?: SortOptions): NDArray {
  const { axis = -1, descending } = toOptions(options, 'axis', 'descending');
  return moveaxis(sortKeys(toRanks(moveaxis(x, axis, -1), descending), 'order'), -1, axis);
}

/**
 * The positions of the best `k` in each row. Cut into chunks, a row has them all in the `k` chunks
 * whose own best are best, so a long one is read once and only those chunks are sorted.
 */
function best(x: NDArray, k: number, largest: boolean): NDArray {
  const { engine } = x;
  const [rows, length] = x.shape;
  const chunk = 2 ** Math.floor(Math.log2(length / k) / 2);
  if (length <= TILE || k === 0 || chunk < 4)
    return slice(sortKeys(toRanks(x, largest), 'order'), [], [0, k]);
  const chunks = Math.floor(length / chunk);
  const whole = reshape(slice(x, [], [0, chunks * chunk]), [rows, chunks, chunk]);
  const leaders = min(toRanks(whole, largest), { axis: 2 });
  const chosen = cast(sortKeys(cast(best(leaders, k, false), 'uint64'), 'keys'), 'int64');
  const within = add(
    multiply(expandDims(chosen, { axis: 2 }), chunk),
    positions(engine, [chunk], [1]),
  );
  const rest = positions(engine, [rows, length % chunk], [0, 1], chunks * chunk);
  const candidates = concat([reshape(within, [rows, k * chunk]), rest], { axis: 1 });
  return gather(candidates, best(gather(x, candidates, 1), k, largest), 1);
}

/** The `k` greatest elements along an axis. Of equal ones, the earlier come first. */
export function topk(x: NDArray, k: number, options?: TopkOptions): Topk {
  const { axis = -1, largest = true } = toOptions(options, 'axis', 'largest');
  const length = x.shape[toAxis(axis, x.ndim)];
  if (toCount(k, 'k') > length)
    throw refusal(`Axis ${axis} of shape ${show(x.shape)} has no top ${k}`, k);
  const moved = moveaxis(x, axis, -1);
  const others = moved.shape.slice(0, -1);
  const rows = dense(reshape(moved, [sizeOf(others), length]));
  const indices = dense(best(rows, k, largest));
  // Evaluated now, so that a few results do not keep the whole input.
  const restore = (found: NDArray) => moveaxis(reshape(dense(found), [...others, k]), -1, axis);
  return { values: restore(gather(rows, indices, 1)), indices: restore(indices) };
}

/** Where each value would go in a sorted array of one axis: before its equals, or on their `right`. */
export function searchsorted(
  sorted: NDArray,
  values: Operand,
  options?: { side?: 'left' | 'right' },
): NDArray {
  const { side = 'left' } = toOptions(options, 'side');
  if (side !== 'left' && side !== 'right') throw invalid('The side', "'left' or 'right'", side);
  if (sorted.ndim !== 1) throw wrongArray('What is searched', 'of one axis', sorted);
  const [engine, common] = [engineOf(sorted, values), commonDType(sorted, values)];
  const isBeyond = isInteger(common) && !(values instanceof NDArray) && !fits(values, common);
  const dtype = isBeyond ? 'float64' : common;
  const [among, wanted] = [sorted, values].map((x) =>
    toRanks(new NDArray(engine, nodeOf(x, dtype))),
  );
  return searchKeys(among, wanted, side === 'right');
}
