// The common f16 operations, to nearest. Those on pairs go from bits to bits, as f32's do.
import { decode, type Format, FORMATS, oddSum, Rounding } from './formats';
import * as globals from './globals';

export const F16 = FORMATS.get('f16') as Format;

const { abs } = globals;
const VALUES = Float32Array.from({ length: 1 << 16 }, (_, bits) => decode(bits, F16));
/** Adding one of these leaves the rounded significand in the low word, for each exponent from -14. */
const ROUNDERS = Float64Array.from({ length: 30 }, (_, steps) => 2 ** (steps + 28));
const double = new Float64Array(1);
const doubleWords = new Int32Array(double.buffer);

export function fromF16(bits: number): number {
  return VALUES[bits & 0xffff];
}

export function toF16(value: number): number {
  double[0] = value;
  const sign = (doubleWords[1] >> 16) & 0x8000;
  const above = ((doubleWords[1] >> 20) & 0x7ff) - 1009;
  if (above > 29) return value === value ? sign | 0x7c00 : 0x7fff;
  const steps = above & ~(above >> 31);
  double[0] = abs(value) + ROUNDERS[steps];
  return sign | ((steps << 10) + doubleWords[0]);
}

export function addF16x2(a: number, b: number): number {
  const low = toF16(VALUES[a & 0xffff] + VALUES[b & 0xffff]);
  return low | (toF16(VALUES[a >>> 16] + VALUES[b >>> 16]) << 16);
}

export function mulF16x2(a: number, b: number): number {
  const low = toF16(VALUES[a & 0xffff] * VALUES[b & 0xffff]);
  return low | (toF16(VALUES[a >>> 16] * VALUES[b >>> 16]) << 16);
}

function fmaF16(a: number, b: number, c: number): number {
  return toF16(oddSum(VALUES[a] * VALUES[b], VALUES[c], Rounding.nearest));
}

export function fmaF16x2(a: number, b: number, c: number): number {
  return fmaF16(a & 0xffff, b & 0xffff, c & 0xffff) | (fmaF16(a >>> 16, b >>> 16, c >>> 16) << 16);
}
