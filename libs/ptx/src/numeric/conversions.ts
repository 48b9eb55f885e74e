import { direct, resultF64, toF64 } from './float64';
import { F32, type Format, Rounding, roundToOdd, sumError } from './formats';
import { ceil, floor, highWord, max, min, trunc } from './globals';

const TF32_STEP = 1 << 13;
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

/** To f64, which keeps a NaN's sign and payload. */
export function widenToF64(value: number, bits: number, from: Format): number {
  if (value === value) return toF64(value);
  const payload = bits << (32 - from.mantissaBits);
  const sign = bits & from.signBit ? 1 << 31 : 0;
  return resultF64(value, payload << 20, sign | 0x7ff80000 | (payload >>> 12));
}

/** From f64, which keeps a NaN's sign and the top of its payload. */
export function narrowNaN(low: number, high: number, to: Format): number {
  const quietPayload = (1 << 31) | (high << 12) | (low >>> 20);
  return (high < 0 ? to.signBit : 0) | to.exponentMask | (quietPayload >>> (32 - to.mantissaBits));
}

/** `cvt.rna.tf32`, which the hardware does with integer arithmetic on the bits, even for NaN. */
export function roundAwayToTf32(bits: number, finite: boolean): number {
  const isSpecial = (word: number) => (word & F32.exponentMask) === F32.exponentMask;
  const rounded = (isSpecial(bits) ? bits : bits + TF32_STEP / 2) & -TF32_STEP;
  return finite && isSpecial(rounded) ? rounded - TF32_STEP : rounded;
}
