import { LimitError } from '@warpline/cuda-core';
import { type DType, DTYPES, isFloat, limitsOf, unsignedOf } from '../dtype';
import { sortModule } from '../kernels/generated/sort';
import type { NDArray } from '../ndarray';
import { bitcast, cast } from './apply';
import { allocate, dense, memoryOf, threadsFor } from './dense';
import { add, bitwiseInvert, bitwiseXor, greaterEqual, isnan, where } from './elementwise';
import { cumulativeSum } from './scan';

/** Rows up to this long are sorted by one block, and longer ones in tiles of this size. */
export const TILE = 4096;
const DIGITS = 256;
const MAX_ORDERED = 2 ** 32;

const topBit = (dtype: DType) => 1n << BigInt(8 * DTYPES[dtype].bytes - 1);
const wideOf = (keys: NDArray): DType => (keys.dtype === 'uint64' ? 'uint64' : 'uint32');

/** Unsigned integers that are in the order of the values, with NaN last. -0 comes before 0. */
export function toKeys(x: NDArray, descending = false): NDArray {
  const dtype = unsignedOf(x.dtype);
  let keys = bitcast(x, dtype);
  if (DTYPES[x.dtype].kind === 'int') keys = bitwiseXor(keys, topBit(dtype));
  else if (isFloat(x.dtype)) {
    const negative = greaterEqual(keys, topBit(dtype));
    keys = where(negative, bitwiseInvert(keys), bitwiseXor(keys, topBit(dtype)));
    keys = where(isnan(x), limitsOf(dtype)[1], keys);
  }
  return descending ? bitwiseInvert(keys) : keys;
}

/** As `toKeys`, except that -0 ties with 0. */
export function toRanks(x: NDArray, descending = false): NDArray {
  return toKeys(isFloat(x.dtype) ? add(x, 0) : x, descending);
}

export function fromKeys(sorted: NDArray, dtype: DType, descending = false): NDArray {
  const keys = descending ? bitwiseInvert(sorted) : sorted;
  if (dtype === 'bool' || dtype === keys.dtype) return cast(keys, dtype);
  const flipped = bitwiseXor(keys, topBit(dtype));
  if (!isFloat(dtype)) return bitcast(flipped, dtype);
  return bitcast(where(greaterEqual(keys, topBit(dtype)), flipped, bitwiseInvert(keys)), dtype);
}

/** Sorts keys along the last axis, stably. It gives the keys, or else the `order` that they came from. */
export function sortKeys(keys: NDArray, wanted: 'keys' | 'order'): NDArray {
  const { engine, shape } = keys;
  const length = shape[shape.length - 1];
  const wide = wideOf(keys);
  const [rows, tiles] = [keys.size / length, Math.ceil(length / TILE)];
  if (wanted === 'order' && length > MAX_ORDERED) {
    throw new LimitError(`At most 2^32 elements can be ranked, not ${length}`, length, MAX_ORDERED);
  }
  let from = dense(cast(keys, wide));
  let order: NDArray | undefined;
  const passes = keys.size === 0 ? 0 : tiles > 1 ? DTYPES[keys.dtype].bytes : 1;
  for (let pass = 0; pass < passes; pass++) {
    const to = allocate(engine, wide, shape, from);
    const nextOrder = wanted === 'order' ? allocate(engine, 'uint32', shape, from) : undefined;
    const [source, target] = [memoryOf(from), memoryOf(to)];
    const [orderIn, orderOut] = [order, nextOrder].map((x) => (x ? memoryOf(x) : null));
    if (tiles === 1) {
      const span = 2 ** Math.ceil(Math.log2(length));
      const held = Math.max(span, 128);
      const sharedBytes = held * (DTYPES[wide].bytes + 4);
      const launch = {
        grid: Math.ceil((rows * span) / held),
        block: Math.min(held / 2, 1024),
        sharedBytes,
      };
      engine.launch(
        sortModule,
        `sortShort<${wide}>`,
        launch,
        source,
        target,
        orderOut,
        rows,
        length,
        span,
        held,
      );
    } else {
      const [launch, place] = [
        { grid: rows * tiles, block: DIGITS },
        [length, tiles, 8 * pass],
      ] as const;
      using counts = allocate(engine, 'int64', [rows, DIGITS * tiles]);
      engine.launch(sortModule, `countDigits<${wide}>`, launch, source, memoryOf(counts), ...place);
      using ends = dense(cumulativeSum(counts, { axis: 1 }));
      const name = `moveDigits<${wide}, ${orderOut !== null}>`;
      engine.launch(
        sortModule,
        name,
        launch,
        source,
        target,
        orderIn,
        orderOut,
        memoryOf(ends),
        ...place,
      );
    }
    from.dispose();
    order?.dispose();
    [from, order] = [to, nextOrder];
  }
  return cast(order ?? from, wanted === 'order' ? 'int64' : keys.dtype);
}

/** How many of the sorted keys come before each wanted one. With `right`, equal ones count too. */
export function searchKeys(sorted: NDArray, wanted: NDArray, right: boolean): NDArray {
  const { engine, size } = wanted;
  const [among, of] = [sorted, wanted].map((keys) => dense(cast(keys, wideOf(keys))));
  const result = allocate(engine, 'int64', wanted.shape, among, of);
  const args = [memoryOf(among), among.size, memoryOf(of), memoryOf(result), size, +right] as const;
  engine.launch(sortModule, `search<${of.dtype}>`, threadsFor(size), ...args);
  return result;
}
