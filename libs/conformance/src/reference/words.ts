// Captured, because looking up a global is slow inside jest.
const { imul } = Math;

export const KIB = 1024;
export const MIB = 1024 * KIB;
export const GIB = 1024 * MIB;

/** The twin of `mix` in common.cuh. */
export function mix(value: number): number {
  let x = imul(value ^ (value >>> 15), 0x9e3779b1);
  x = imul(x ^ (x >>> 13), 0x85ebca77);
  return (x ^ (x >>> 16)) >>> 0;
}

/** `value` after `count` applications of {@link mix}. */
export function mixTimes(value: number, count: number): number {
  let result = value;
  for (let i = 0; i < count; i++) result = mix(result);
  return result;
}

/** What the `step` kernel makes of its input, once for each salt. */
export function stepped(input: Uint32Array, ...salts: number[]): Uint32Array {
  return input.map((word) => salts.reduce((value, salt) => mix(value + salt), word));
}

/** What the `combine` kernel makes of its inputs. */
export const combined = (a: Uint32Array, b: Uint32Array): Uint32Array =>
  a.map((word, i) => mix(word) + b[i]);

export const range = (length: number): number[] => Array.from({ length }, (_, index) => index);

/** An array of what `wordAt` gives for each index, modulo 2^32. */
export const words = (length: number, wordAt: (index: number) => number): Uint32Array =>
  new Uint32Array(length).map((_, index) => wordAt(index));

export const sum32 = (values: Uint32Array): number =>
  values.reduce((sum, value) => (sum + value) >>> 0, 0);

/** A copy of `values` with each group of `size` in reverse order. */
export function reversedInGroups<
  A extends { slice(): A; length: number; subarray(a: number, b: number): { reverse(): unknown } },
>(values: A, size: number): A {
  const result = values.slice();
  for (let at = 0; at < result.length; at += size) result.subarray(at, at + size).reverse();
  return result;
}

/** Every ordered pair of some values, as two columns. */
export function allPairs<T>(values: readonly T[]): [T[], T[]] {
  return [values.flatMap((a) => values.map(() => a)), values.flatMap(() => values)];
}
