import { refusal, toOptions } from '../checks';
import { type DType, isFloat, isHalf, sumDType } from '../dtype';
import { scanModule } from '../kernels/generated/scan';
import type { NDArray } from '../ndarray';
import { show, sizeOf, toAxis } from '../shape';
import { cast, constant } from './apply';
import { allocate, dense, memoryOf, threadsFor } from './dense';
import { concat, moveaxis } from './views';

/** Options of `cumulativeSum`. */
export interface CumulativeSumOptions {
  /** The axis to sum along. Only an array with one axis may leave it out. */
  axis?: number;
  /** The result's dtype. By default the input's, except that integers and bool give 64 bits. */
  dtype?: DType;
  /** Start with the sum of no elements, which makes the axis one longer. */
  includeInitial?: boolean;
}

const TILE = 4096;

/** Scans float32, float64 or int64. */
function scan(x: NDArray, axis: number): NDArray {
  const { engine, dtype, shape } = x;
  const [length, step] = [shape[axis], sizeOf(shape.slice(axis + 1))];
  const lines = x.size / length;
  const threadEach = length <= 32 || (step > 1 && lines >= 8192);
  if (!threadEach && step > 1) return moveaxis(scan(moveaxis(x, axis, -1), x.ndim - 1), -1, axis);
  using input = dense(x);
  const result = allocate(engine, dtype, shape, input);
  if (x.size === 0) return result;
  const [from, to] = [memoryOf(input), memoryOf(result)];
  if (threadEach) {
    engine.launch(
      scanModule,
      `scanLines<${dtype}>`,
      threadsFor(lines),
      from,
      to,
      lines,
      length,
      step,
    );
    return result;
  }
  const tiles = Math.ceil(length / TILE);
  const launch = { grid: lines * tiles, block: 256 };
  let before = null;
  if (tiles > 1) {
    const sums = allocate(engine, isFloat(dtype) ? 'float64' : dtype, [lines, tiles]);
    engine.launch(scanModule, `sumTiles<${dtype}>`, launch, from, memoryOf(sums), length, tiles);
    before = memoryOf(scan(sums, 1));
  }
  engine.launch(scanModule, `scanTiles<${dtype}>`, launch, from, before, to, length, tiles);
  return result;
}

/** The sum of each element and those before it along an axis. Floats are added in float64. */
export function cumulativeSum(x: NDArray, options?: CumulativeSumOptions): NDArray {
  const given = toOptions(options, 'axis', 'dtype', 'includeInitial');
  if (given.axis === undefined && x.ndim !== 1) {
    throw refusal(`A cumulative sum of shape ${show(x.shape)} needs an axis`);
  }
  const [axis, dtype] = [toAxis(given.axis ?? 0, x.ndim), sumDType(x.dtype, given.dtype)];
  const wide = isHalf(dtype) ? 'float32' : isFloat(dtype) ? dtype : 'int64';
  const sums = cast(scan(cast(cast(x, dtype), wide), axis), dtype);
  if (!given.includeInitial) return sums;
  return concat([constant(x.engine, dtype, x.shape.with(axis, 1), 0), sums], { axis });
}
