import { StateError } from '@warpline/cuda-core';
import { invalid, toOptions } from './checks';
import { type DType, fits, isFloat, isInteger, toDType } from './dtype';
import type { Engine } from './engine/engine';
import { type NDArray, run } from './ndarray';
import { add, cos, log, multiply, sqrt } from './operations';
import { apply, cast, positions } from './operations/apply';
import { rowMajor, type Shape, sizeOf, toShape } from './shape';

/** Options of {@link Random.uniform}. */
export interface UniformOptions {
  /** The least value. Defaults to 0. */
  low?: number;
  /** The bound, which only rounding can reach, and never if it is the default, 1. */
  high?: number;
  /** A float dtype. Defaults to float32. */
  dtype?: DType;
}

/** Options of {@link Random.normal}. */
export interface NormalOptions {
  /** Defaults to 0. */
  mean?: number;
  /** The standard deviation. Defaults to 1. */
  std?: number;
  /** A float dtype. Defaults to float32. */
  dtype?: DType;
}

/** Options of {@link Random.integers}. */
export interface IntegersOptions {
  /** The least value. Defaults to 0. */
  low?: number | bigint;
  /** One more than the greatest value. */
  high: number | bigint;
  /** An integer dtype. Defaults to int64. */
  dtype?: DType;
}

const PRECISION: Partial<Record<DType, number>> = {
  float16: 11,
  bfloat16: 8,
  float32: 24,
  float64: 53,
};

/** The dtype that floats of a dtype are computed in. */
function wideOf(dtype: DType): DType {
  if (!isFloat(toDType(dtype))) throw invalid('The dtype', 'a float', dtype);
  return dtype === 'float64' ? dtype : 'float32';
}

function toInteger(value: number | bigint, what: string): bigint {
  if (typeof value === 'bigint' || Number.isInteger(value)) return BigInt(value);
  throw invalid(what, 'an integer', value);
}

/** A seeded stream of random numbers, from Philox4x32-10. The same calls give the same arrays. */
export class Random {
  readonly #engine: Engine;
  readonly #key: bigint;
  #drawn = 0n;

  /** @internal */
  constructor(engine: Engine, seed: number | bigint) {
    this.#engine = engine;
    this.#key = BigInt.asUintN(64, toInteger(seed, 'The seed'));
  }

  /** Floats spread evenly from `low` up to `high`. */
  uniform(shape: number | Shape, options?: UniformOptions): NDArray {
    const { low = 0, high = 1, dtype = 'float32' } = toOptions(options, 'low', 'high', 'dtype');
    const [wide, steps] = [wideOf(dtype), 2 ** (PRECISION[dtype] as number)];
    if (!Number.isFinite(high - low)) throw invalid('The bounds', 'finite numbers', options);
    return run(() => {
      const fractions = multiply(cast(this.#draw(shape, steps - 1), wide), 1 / steps);
      return cast(add(multiply(fractions, high - low), low), dtype);
    });
  }

  /** Floats from a normal distribution. */
  normal(shape: number | Shape, options?: NormalOptions): NDArray {
    const { mean = 0, std = 1, dtype = 'float32' } = toOptions(options, 'mean', 'std', 'dtype');
    const fractions = () =>
      multiply(cast(add(this.#draw(shape, 2 ** 53 - 1), 1), wideOf(dtype)), 2 ** -53);
    return run(() => {
      // Box and Muller's transform.
      const radius = sqrt(multiply(log(fractions()), -2));
      const standard = multiply(radius, cos(multiply(fractions(), 2 * Math.PI)));
      return cast(add(multiply(standard, std), mean), dtype);
    });
  }

  /** Integers spread evenly from `low` up to, but without, `high`. */
  integers(shape: number | Shape, options: IntegersOptions): NDArray {
    const { low = 0, high, dtype = 'int64' } = toOptions(options, 'low', 'high', 'dtype');
    const [least, most] = [toInteger(low, 'low'), toInteger(high, 'high') - 1n];
    if (!isInteger(toDType(dtype)) || least > most || !fits(least, dtype) || !fits(most, dtype)) {
      throw invalid('The range', `integers that fit in ${dtype}, with low below high`, options);
    }
    return run(() => cast(add(this.#draw(shape, most - least), BigInt.asUintN(64, least)), dtype));
  }

  #draw(sizes: number | Shape, most: number | bigint): NDArray {
    if (this.#engine.lastUncaptured !== undefined) {
      throw new StateError(
        'INVALID_STATE',
        'A graph would repeat its random numbers. Pass them as an argument',
      );
    }
    const shape = toShape(sizes);
    const counters = add(
      cast(positions(this.#engine, shape, rowMajor(shape)), 'uint64'),
      this.#drawn,
    );
    this.#drawn += BigInt(sizeOf(shape));
    return apply('random', 'uint64', 'uint64', counters, this.#key, most);
  }
}
