// The common f32 operations, from bits to bits. Registers hold bits so that moves keep a NaN's
// payload, and because small integers, unlike doubles, cross calls and yields without allocating.
import { roundToOdd, sumError } from './formats';

const { fround } = Math;
const NAN = 0x7fffffff;
export const floats = new Float32Array(3);
export const words = new Int32Array(floats.buffer);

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

export function fmaF32(a: number, b: number, c: number): number {
  words[0] = a;
  words[1] = b;
  words[2] = c;
  const product = floats[0] * floats[1];
  const addend = floats[2];
  const sum = product + addend;
  const rounded = fround(sum);
  // The product is exact. Rounding the sum twice matters only when it was inexact and has landed on
  // a tie, where going as far again reaches an f32. One test of both keeps the branch predictable.
  const beyond = sum + sum - rounded;
  const miss = fround(beyond) - beyond;
  const error = sum - product - addend + (sum - addend - product);
  floats[0] = rounded;
  return miss * miss >= error * error ? words[0] : roundedSum(product, addend);
}

function roundedSum(a: number, b: number): number {
  return toF32(roundToOdd(a + b, sumError(a, b, a + b)));
}
