// The common f32 operations, from bits to bits. Registers hold bits so that moves keep a NaN's
// payload, and because small integers, unlike doubles, cross calls and yields without allocating.
import { roundToOdd, sumError } from './formats';

const NAN = 0x7fffffff;
const floats = new Float32Array(6);
const words = new Int32Array(floats.buffer);
const doubles = new Float64Array(floats.buffer);
// Exported apart, since each use of an `export const` is compiled to a look-up in `exports`.
export { doubles, floats, words };

export function fromF32(bits: number): number {
  words[0] = bits;
  return floats[0];
}

/** Rounds to nearest. */
export function toF32(value: number): number {
  floats[0] = value;
  return value === value ? words[0] : NAN;
}

export function addF32(a: number, b: number): number {
  words[0] = a;
  words[1] = b;
  const sum = floats[0] + floats[1];
  floats[0] = sum;
  return sum === sum ? words[0] : NAN;
}

export function mulF32(a: number, b: number): number {
  words[0] = a;
  words[1] = b;
  const product = floats[0] * floats[1];
  floats[0] = product;
  return product === product ? words[0] : NAN;
}

/**
 * The product is exact as a double. Rounding the sum twice matters only if it was inexact and has
 * landed on a tie, which its low word shows well above the subnormals. `inlineFma` spells this out too.
 */
export function fmaF32(a: number, b: number, c: number): number {
  words[0] = a;
  words[1] = b;
  words[2] = c;
  const product = floats[0] * floats[1];
  const addend = floats[2];
  const sum = product + addend;
  floats[3] = doubles[2] = sum;
  const bits = words[3];
  const isSafe =
    words[4] << 3 !== -0x80000000 || (sum - product === addend && sum - addend === product);
  return isSafe && ((bits + 0x800000) & 0x7e000000) !== 0 ? bits : roundedFma() | 0;
}

/** Takes its operands from `floats`, since doubles allocate when they cross a call. */
function roundedFma(): number {
  const product = floats[0] * floats[1];
  const sum = product + floats[2];
  return toF32(roundToOdd(sum, sumError(product, floats[2], sum)));
}
