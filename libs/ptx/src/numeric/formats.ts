import { abs, floor, INFINITY, max, NOT_A_NUMBER } from './globals';

export const Rounding = { nearest: 0, zero: 1, down: 2, up: 3 } as const;
export type Rounding = (typeof Rounding)[keyof typeof Rounding];

/** A binary floating-point format of at most 32 bits. */
export interface Format {
  readonly mantissaBits: number;
  readonly minExponent: number;
  readonly signBit: number;
  readonly exponentMask: number;
  /** The bits of the largest finite value. */
  readonly largest: number;
  readonly hasInfinity: boolean;
  /** The NaN that the hardware produces: positive, with every other bit set. */
  readonly nan: number;
}

function format(exponentBits: number, mantissaBits: number, hasInfinity = true): Format {
  const exponentMask = (2 ** exponentBits - 1) << mantissaBits;
  const signBit = 1 << (exponentBits + mantissaBits);
  const nan = (signBit - 1) | 0;
  const largest = (hasInfinity ? exponentMask : nan) - 1;
  const minExponent = 2 - 2 ** (exponentBits - 1);
  return { mantissaBits, minExponent, signBit, exponentMask, largest, hasInfinity, nan };
}

export const F32 = format(8, 23);

/** The format of each lane of a type. A tf32 is stored shifted to the top of its word. */
export const FORMATS: ReadonlyMap<string, Format> = new Map([
  ['f32', F32],
  ['tf32', format(8, 10)],
  ['f16', format(5, 10)],
  ['bf16', format(8, 7)],
  ['e4m3', format(4, 3, false)],
  ['e5m2', format(5, 2)],
]);

/** A table of `2 ** (index - bias)`, which is far quicker to read than to work out. */
export const powersOfTwo = (bias: number): Float64Array =>
  Float64Array.from({ length: 2 * bias }, (_, i) => 2 ** (i - bias));

const POWER_BIAS = 160;
const POWERS = powersOfTwo(POWER_BIAS);
const double = new Float64Array(1);
const doubleWords = new Int32Array(double.buffer);

export function decode(bits: number, from: Format): number {
  const magnitude = bits & from.nan;
  const field = magnitude >> from.mantissaBits;
  let value: number;
  if (magnitude > from.largest) {
    value = magnitude === from.exponentMask ? INFINITY : NOT_A_NUMBER;
  } else {
    const steps = max(field - 1, 0);
    const significand = magnitude - (steps << from.mantissaBits);
    value = significand * POWERS[POWER_BIAS + steps + from.minExponent - from.mantissaBits];
  }
  return bits & from.signBit ? -value : value;
}

/** Rounds a double to a format. With `finite`, what would be infinite is the largest value. */
export function encode(value: number, to: Format, rounding: Rounding, finite = false): number {
  if (value !== value) return to.nan;
  double[0] = value;
  const negative = doubleWords[1] < 0;
  const sign = negative ? to.signBit : 0;
  const exponent = max(((doubleWords[1] >>> 20) & 0x7ff) - 1023, to.minExponent);
  const outward = rounding === (negative ? Rounding.down : Rounding.up);
  const toNearest = rounding === Rounding.nearest;
  if (exponent < POWER_BIAS) {
    const scaled = abs(value) * POWERS[POWER_BIAS + to.mantissaBits - exponent];
    const whole = floor(scaled);
    const rest = scaled - whole;
    const up = toNearest ? rest > 0.5 || (rest === 0.5 && whole % 2 === 1) : outward && rest > 0;
    const bits = (exponent - to.minExponent) * (1 << to.mantissaBits) + whole + (up ? 1 : 0);
    if (bits <= to.largest) return sign | bits;
  }
  const overflows = !finite && (toNearest || outward || abs(value) === INFINITY);
  return sign | (overflows ? to.largest + 1 : to.largest);
}

/** Turns a subnormal into a zero of the same sign. */
export function flush(bits: number, exponentMask: number, signBit: number): number {
  return bits & exponentMask ? bits : bits & signBit;
}

/**
 * `.ftz` on a result. The hardware flushes what would be below the least normal value if it were
 * rounded at full precision, even where rounding it as a subnormal would reach that value.
 */
export function flushResult(value: number, to: Format, rounding: Rounding): number {
  if (!(abs(value) < POWERS[POWER_BIAS + to.minExponent])) return value;
  const doubled = encode(value * 2, to, rounding) & to.nan;
  return doubled < 2 << to.mantissaBits ? value * 0 : value;
}

/**
 * Rounds `value + error` to odd. Rounding that again to a format at least two bits narrower gives
 * the same as rounding the exact sum once.
 */
export function roundToOdd(value: number, error: number): number {
  if (!(error > 0 || error < 0)) return value;
  double[0] = value;
  if (doubleWords[0] & 1) return value;
  if (error > 0 === value > 0) doubleWords[0]++;
  else if (doubleWords[0]-- === 0) doubleWords[1]--;
  return double[0];
}

/** What was lost in computing `sum = a + b`, exactly. */
export function sumError(a: number, b: number, sum: number): number {
  const bPart = sum - a;
  return a - (sum - bPart) + (b - bPart);
}

/** `a + b`, good for rounding to any narrower format in the given mode. */
export function oddSum(a: number, b: number, rounding: Rounding): number {
  const sum = a + b;
  // Opposites cancel to -0 when rounding down.
  if (sum === 0) return rounding === Rounding.down ? -(-a - b) : sum;
  return roundToOdd(sum, sumError(a, b, sum));
}

/** `.sat`: clamps to [+0, 1], and turns NaN into +0. */
export function saturate(value: number): number {
  return value > 0 ? (value < 1 ? value : 1) : 0;
}

/** `.relu`: clamps below at +0, and keeps NaN. */
export function rectify(value: number): number {
  return value <= 0 ? 0 : value;
}
