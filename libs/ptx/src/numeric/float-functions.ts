import { fromF64, toF64 } from './float64';
import { flush } from './formats';
import { abs, highWord, INFINITY, max, min, sqrt } from './globals';

const { pow } = Math;
const TWO_126 = 2 ** 126;

/** The approximate instructions, computed more exactly than the ISA asks. */
export const APPROXIMATIONS: Readonly<Record<string, (value: number) => number>> = {
  sin: Math.sin,
  cos: Math.cos,
  tanh: Math.tanh,
  lg2: Math.log2,
  ex2: (value) => pow(2, value),
  rsqrt: (value) => 1 / sqrt(value),
};

/** `div.approx` multiplies by a reciprocal, which is flushed to zero for a huge divisor. */
export function approximateQuotient(a: number, b: number): number {
  return abs(b) > TWO_126 ? a * (b < 0 ? -0 : 0) : a / b;
}

export function reciprocal(value: number): number {
  return 1 / value;
}

/** Applies a function to a double's high word alone, flushing subnormals. */
export function onHighWord(fn: (value: number) => number, high: number): number {
  const result = fn(fromF64(0, flush(high, 0x7ff00000, 1 << 31)));
  toF64(result);
  return result === result ? flush(highWord[0], 0x7ff00000, 1 << 31) : 0x7fffffff;
}

/** The smaller operand, ignoring one NaN; -0 is below +0. */
export function minNumber(a: number, b: number): number {
  return a !== a ? b : b !== b ? a : min(a, b);
}

export function maxNumber(a: number, b: number): number {
  return a !== a ? b : b !== b ? a : max(a, b);
}

/** The tests of `testp`. The ISA counts zero as normal. */
export const CLASS_TESTS: Readonly<
  Record<string, (value: number, smallestNormal: number) => boolean>
> = {
  finite: (value) => abs(value) < INFINITY,
  infinite: (value) => abs(value) === INFINITY,
  number: (value) => value === value,
  notanumber: (value) => value !== value,
  normal: (value, smallest) => value === 0 || (abs(value) >= smallest && abs(value) < INFINITY),
  subnormal: (value, smallest) => value !== 0 && abs(value) < smallest,
};
