import { Rounding, roundToOdd, sumError } from './formats';
import { abs, highWord, INFINITY, sqrt, toBigInt, toNumber } from './globals';

const QUIET = 0x80000;
const DEFAULT_NAN_HIGH = 0xfff80000 | 0;
const SPLITTER = 2 ** 27 + 1;
const [SAFE_SMALL, SAFE_LARGE] = [2 ** -400, 2 ** 400];
/** Every finite double is a whole number of 2^-1074. */
const UNIT_BITS = 1074n;

const double = new Float64Array(1);
const words = new Int32Array(double.buffer);
const bits = new BigUint64Array(double.buffer);

export function fromF64(low: number, high: number): number {
  words[0] = low;
  words[1] = high;
  return double[0];
}

export function toF64(value: number): number {
  double[0] = value;
  highWord[0] = value === value ? words[1] : DEFAULT_NAN_HIGH;
  return value === value ? words[0] : 0;
}

function isNaNBits(low: number, high: number): boolean {
  return (high & 0x7fffffff) + (low === 0 ? 0 : 1) > 0x7ff00000;
}

/**
 * Like {@link toF64}, but a NaN result takes the payload of the first NaN among the operands
 * that follow, quietened. Unlike the narrower types, f64 keeps payloads on hardware.
 */
export function resultF64(
  value: number,
  aLow: number,
  aHigh: number,
  bLow = 0,
  bHigh = 0,
  cLow = 0,
  cHigh = 0,
): number {
  if (value === value) return toF64(value);
  if (isNaNBits(aLow, aHigh)) return quieten(aLow, aHigh);
  if (isNaNBits(bLow, bHigh)) return quieten(bLow, bHigh);
  return isNaNBits(cLow, cHigh) ? quieten(cLow, cHigh) : toF64(value);
}

function quieten(low: number, high: number): number {
  highWord[0] = high | QUIET;
  return low;
}

function isFinite(value: number): boolean {
  return abs(value) < INFINITY;
}

/** A finite double as an exact count of 2^-1074. */
export function toUnits(value: number): bigint {
  double[0] = abs(value);
  const field = bits[0] >> 52n;
  const fraction = bits[0] & 0xfffffffffffffn;
  const units = field === 0n ? fraction : (fraction | 0x10000000000000n) << (field - 1n);
  return value < 0 ? -units : units;
}

/** Turns the nearest result into a directed one, given the sign of `exact - nearest`. */
export function direct(nearest: number, error: number | bigint, rounding: Rounding): number {
  const tooLow = error > 0;
  const outward = tooLow === (nearest > 0 || 1 / nearest > 0);
  const moves = rounding === Rounding.zero ? !outward : tooLow === (rounding === Rounding.up);
  if (!(tooLow || error < 0) || rounding === Rounding.nearest || !moves) return nearest;
  double[0] = nearest;
  bits[0] += outward ? 1n : -1n;
  return double[0];
}

/** The double nearest to a count of 2^-2148, which is the unit of an exact product. */
function nearestToProductUnits(exact: bigint): number {
  const magnitude = exact < 0n ? -exact : exact;
  const excess = toBigInt(magnitude.toString(2).length - 53);
  const dropped = excess > UNIT_BITS ? excess : UNIT_BITS;
  const kept = magnitude >> dropped;
  const twiceRest = (magnitude - (kept << dropped)) << 1n;
  const rounded = twiceRest + (kept & 1n) > 1n << dropped ? kept + 1n : kept;
  const encoded = ((dropped - UNIT_BITS) << 52n) + rounded;
  bits[0] = encoded < 0x7ff0000000000000n ? encoded : 0x7ff0000000000000n;
  return exact < 0n ? -double[0] : double[0];
}

function exactFma(a: number, b: number, c: number, rounding: Rounding): number {
  if (!isFinite(a) || !isFinite(b)) return a * b + c;
  if (!isFinite(c)) return c;
  const exact = toUnits(a) * toUnits(b) + (toUnits(c) << UNIT_BITS);
  if (exact === 0n) return rounding === Rounding.down ? -(-a * b - c) : a * b + c;
  const nearest = nearestToProductUnits(exact);
  const error = isFinite(nearest) ? exact - (toUnits(nearest) << UNIT_BITS) : -nearest;
  return direct(nearest, error, rounding);
}

function isModerate(value: number): boolean {
  return abs(value) > SAFE_SMALL && abs(value) < SAFE_LARGE;
}

/** A truly fused multiply-add: Boldo and Melquiond's emulation, or integers where it is unsafe. */
export function fmaF64(a: number, b: number, c: number, rounding: Rounding): number {
  const product = a * b;
  if (rounding !== Rounding.nearest) return exactFma(a, b, c, rounding);
  if (a === 0 || b === 0) return product + c;
  if (!isModerate(a) || !isModerate(b) || !(c === 0 || isModerate(c))) {
    return exactFma(a, b, c, rounding);
  }
  const aHigh = a * SPLITTER - (a * SPLITTER - a);
  const bHigh = b * SPLITTER - (b * SPLITTER - b);
  const aLow = a - aHigh;
  const bLow = b - bHigh;
  const productError = aHigh * bHigh - product + aHigh * bLow + aLow * bHigh + aLow * bLow;
  const sum = product + c;
  const lost = sumError(product, c, sum);
  const tail = lost + productError;
  return sum + roundToOdd(tail, sumError(lost, productError, tail));
}

export function addF64(a: number, b: number, rounding: Rounding): number {
  return exactFma(a, 1, b, rounding);
}

export function mulF64(a: number, b: number, rounding: Rounding): number {
  return a === 0 || b === 0 ? a * b : exactFma(a, b, 0, rounding);
}

export function divF64(a: number, b: number, rounding: Rounding): number {
  const nearest = a / b;
  if (!isFinite(a) || !isFinite(b) || b === 0) return nearest;
  if (!isFinite(nearest)) return direct(nearest, -nearest, rounding);
  const remainder = (toUnits(a) << UNIT_BITS) - toUnits(nearest) * toUnits(b);
  return direct(nearest, b < 0 ? -remainder : remainder, rounding);
}

export function sqrtF64(a: number, rounding: Rounding): number {
  const nearest = sqrt(a);
  if (!isFinite(nearest)) return nearest;
  return direct(nearest, (toUnits(a) << UNIT_BITS) - toUnits(nearest) ** 2n, rounding);
}

/** Splits a 64-bit value that was worked out as a bigint. */
export function fromBigInt(value: bigint): number {
  highWord[0] = toNumber((value >> 32n) & 0xffffffffn);
  return toNumber(value & 0xffffffffn) | 0;
}
