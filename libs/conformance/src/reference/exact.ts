/** A rational number. The denominator is positive. */
export type Exact = readonly [numerator: bigint, denominator: bigint];

/** The rounding modes, in the order that the kernels give their results. */
export const MODES = ['to nearest', 'toward zero', 'upward', 'downward'] as const;

export type Mode = (typeof MODES)[number];

/** A binary floating-point format: the bits of its significand, and its largest exponent. */
export interface Format {
  readonly precision: number;
  readonly maxExponent: number;
}

export const HALF: Format = { precision: 11, maxExponent: 15 };
export const SINGLE: Format = { precision: 24, maxExponent: 127 };
export const DOUBLE: Format = { precision: 53, maxExponent: 1023 };

/** The exact value of a finite number. */
export function exact(value: number): Exact {
  let [whole, doublings] = [value, 0n];
  for (; !Number.isInteger(whole); whole *= 2) doublings++;
  return [BigInt(whole), 1n << doublings];
}

export const plus = ([a, b]: Exact, [c, d]: Exact): Exact => [a * d + c * b, b * d];
export const times = ([a, b]: Exact, [c, d]: Exact): Exact => [a * c, b * d];
export const over = ([a, b]: Exact, [c, d]: Exact): Exact =>
  c < 0n ? [-a * d, -b * c] : [a * d, b * c];

const halved = ([n, d]: Exact, count: number): Exact =>
  count < 0 ? [n << BigInt(-count), d] : [n, d << BigInt(count)];

/** The value of a format that IEEE 754 rounds an exact result to. An exact zero gives +0. */
export function round([numerator, denominator]: Exact, format: Format, mode: Mode): number {
  if (numerator === 0n) return 0;
  const { precision, maxExponent } = format;
  const negative = numerator < 0n;
  const magnitude: Exact = [negative ? -numerator : numerator, denominator];
  const guess = magnitude[0].toString(2).length - denominator.toString(2).length;
  const [above, below] = halved(magnitude, guess);
  const exponent = above < below ? guess - 1 : guess;
  const lastPlace = Math.max(exponent, 1 - maxExponent) - (precision - 1);

  const [n, d] = halved(magnitude, lastPlace);
  const [units, rest] = [n / d, n % d];
  const outward = mode === (negative ? 'downward' : 'upward');
  const nearest = mode === 'to nearest';
  const pastHalf = 2n * rest > d || (2n * rest === d && units % 2n === 1n);
  const rounded = Number((nearest ? pastHalf : outward && rest > 0n) ? units + 1n : units);

  const largest = (2 - 2 ** (1 - precision)) * 2 ** maxExponent;
  const value = rounded * 2 ** lastPlace;
  const result = value <= largest ? value : nearest || outward ? Infinity : largest;
  return negative ? -result : result;
}
