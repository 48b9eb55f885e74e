// Integer operations on words held as signed 32-bit numbers. A 64-bit value is a low and a high word.
import { fromBigInt } from './float64';
import * as globals from './globals';

const { floor, highWord, imul, toBigInt } = globals;
const TWO_32 = 2 ** 32;

// The double product is within 2^11 of the truth, so with the exact low word taken away it rounds
// to the exact high word.
export const mulHighUnsigned = (a: number, b: number): number =>
  (((a >>> 0) * (b >>> 0) - (imul(a, b) >>> 0)) / TWO_32 + 0.5) | 0;

export function mulHighSigned(a: number, b: number): number {
  return floor((a * b - (imul(a, b) >>> 0)) / TWO_32 + 0.5) | 0;
}

/** The high word of the low 64 bits of a 64-bit product. */
export function mulWideHigh(aLow: number, aHigh: number, bLow: number, bHigh: number): number {
  return (mulHighUnsigned(aLow, bLow) + imul(aLow, bHigh) + imul(aHigh, bLow)) | 0;
}

/** The top 64 bits of a 128-bit product. */
export function mulHigh64(a0: number, a1: number, b0: number, b1: number, signed: boolean): number {
  const column1 = (mulHighUnsigned(a0, b0) >>> 0) + (imul(a0, b1) >>> 0) + (imul(a1, b0) >>> 0);
  let column2 = floor(column1 / TWO_32) + (imul(a1, b1) >>> 0);
  column2 += (mulHighUnsigned(a0, b1) >>> 0) + (mulHighUnsigned(a1, b0) >>> 0);
  let column3 = mulHighUnsigned(a1, b1);
  if (signed && a1 < 0) {
    column2 -= b0 >>> 0;
    column3 -= b1;
  }
  if (signed && b1 < 0) {
    column2 -= a0 >>> 0;
    column3 -= a1;
  }
  highWord[0] = column3 + floor(column2 / TWO_32);
  return column2 | 0;
}

/** Bits 16 to 47, or 0 to 31, of the product of two 24-bit values. */
export function mul24(a: number, b: number, signed: boolean, high: boolean): number {
  const product = signed ? ((a << 8) >> 8) * ((b << 8) >> 8) : (a & 0xffffff) * (b & 0xffffff);
  return (high ? floor(product / 65536) : product) | 0;
}

/** The quotient or remainder of 64-bit values. Dividing by zero gives all ones for both. */
export function divide64(
  aLow: number,
  aHigh: number,
  bLow: number,
  bHigh: number,
  signed: boolean,
  wantRemainder: boolean,
): number {
  if ((bLow | bHigh) === 0) return (highWord[0] = -1);
  if ((aHigh | bHigh) >>> 20 === 0) {
    const a = aHigh * TWO_32 + (aLow >>> 0);
    const b = bHigh * TWO_32 + (bLow >>> 0);
    const quotient = floor(a / b);
    const result = wantRemainder ? a - quotient * b : quotient;
    highWord[0] = result / TWO_32;
    return result | 0;
  }
  const a = (toBigInt(signed ? aHigh : aHigh >>> 0) << 32n) | toBigInt(aLow >>> 0);
  const b = (toBigInt(signed ? bHigh : bHigh >>> 0) << 32n) | toBigInt(bLow >>> 0);
  return fromBigInt(wantRemainder ? a % b : a / b);
}

/** `dp4a` and `dp2a`: `b` holds bytes, and `a` holds `lanes` values. */
export function dotProduct(
  a: number,
  b: number,
  lanes: number,
  aSigned: boolean,
  bSigned: boolean,
): number {
  const spare = lanes === 4 ? 24 : 16;
  let sum = 0;
  for (let lane = 0; lane < lanes; lane++) {
    const aTop = a << (spare - lane * (32 - spare));
    const bTop = b << (24 - lane * 8);
    sum += (aSigned ? aTop >> spare : aTop >>> spare) * (bSigned ? bTop >> 24 : bTop >>> 24);
  }
  return sum;
}
