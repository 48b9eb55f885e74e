import { direct, resultF64, toF64 } from './float64';
import { fromF32 } from './float32';
import { encode, F32, Rounding, roundToOdd, sumError } from './formats';
import { ceil, floor, highWord, max, min, trunc } from './globals';

const TWO_32 = 2 ** 32;
const [TWO_52, TWO_63, TWO_64] = [2 ** 52, 2 ** 63, 2 ** 64];

/** Rounds to a whole number, keeping the sign of a zero. */
export function roundToInteger(value: number, rounding: Rounding): number {
  if (rounding === Rounding.zero) return trunc(value);
  if (rounding === Rounding.down) return floor(value);
  if (rounding === Rounding.up) return ceil(value);
  if (value > 0 && value < TWO_52) return value + TWO_52 - TWO_52;
  return value < 0 && value > -TWO_52 ? -(TWO_52 - value - TWO_52) : value;
}

/** Saturates a whole number to a type of at most 32 bits. */
export function clampToWord(value: number, lowest: number, highest: number, nan = 0): number {
  return value === value ? min(max(value, lowest), highest) | 0 : nan;
}

/** Saturates a whole number to 64 bits. NaN gives 2^63, signed or not. */
export function clampToWide(value: number, signed: boolean): number {
  if (value >= (signed ? TWO_63 : TWO_64)) {
    highWord[0] = signed ? 0x7fffffff : -1;
    return -1;
  }
  const clamped = value === value ? max(value, signed ? -TWO_63 : 0) : TWO_63;
  highWord[0] = floor(clamped / TWO_32);
  return clamped | 0;
}

/** A 64-bit integer as a double that is good for rounding to a narrower format. */
export function wideToOdd(low: number, high: number): number {
  const value = high * TWO_32 + (low >>> 0);
  return roundToOdd(value, sumError(high * TWO_32, low >>> 0, value));
}

export function wideToF64(low: number, high: number, rounding: Rounding): number {
  const value = high * TWO_32 + (low >>> 0);
  return direct(value, sumError(high * TWO_32, low >>> 0, value), rounding);
}

/** f32 to f64, which keeps a NaN's sign and payload. */
export function widenF32(bits: number): number {
  const value = fromF32(bits);
  if (value === value) return toF64(value);
  return resultF64(value, bits << 29, (bits >> 3) | 0x70000000);
}

/** f64 to f32, which keeps a NaN's sign and the top of its payload. */
export function narrowF64(value: number, low: number, high: number, rounding: Rounding): number {
  if (value === value) return encode(value, F32, rounding);
  return (high & 0x80000000) | 0x7fc00000 | ((high << 3) & 0x7fffff) | (low >>> 29);
}
