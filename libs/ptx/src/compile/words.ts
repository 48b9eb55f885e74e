// Expressions over 32-bit words. Each is safe to use as an operand without more parentheses.
import { asIntN, toNumber } from '../numeric/globals';
import type { DataType } from '../syntax/types';

/** A value as one expression for each 32 bits, lowest first. */
export type Words = readonly string[];

export function literal(value: number): string {
  return value < 0 ? `(${value})` : `${value}`;
}

export function literalWords(value: bigint, bits: number): string[] {
  const words: string[] = [];
  for (let rest = value; 32 * words.length < bits; rest >>= 32n) {
    words.push(literal(toNumber(asIntN(32, rest))));
  }
  return words;
}

/** The low `bits` of a word, extended to 32. */
export function extend(word: string, bits: number, signed: boolean): string {
  if (bits >= 32) return word;
  return signed ? `(${word}<<${32 - bits}>>${32 - bits})` : `(${word}&${2 ** bits - 1})`;
}

/** An extended word as the number that it stands for. */
export function numeric(word: string, type: DataType): string {
  return type.kind === 'signed' ? word : `(${word}>>>0)`;
}

/** Adds words above an extended value, which is evaluated more than once if it is signed. */
export function widen(words: Words, count: number, signed: boolean): string[] {
  const wide = words.slice(0, count);
  while (wide.length < count) wide.push(signed ? `(${words.at(-1)}>>31)` : '0');
  return wide;
}

/** The carry out of `sum = a + b`, with or without a carry in. */
export function carryOut(a: string, b: string, sum: string): string {
  return `((${a}&${b}|(${a}|${b})&~${sum})>>>31)`;
}

/** Applies an operation to each lane of a packed type, or to the whole of any other. */
export function perLane(
  type: DataType,
  operands: readonly string[],
  operation: (...lanes: string[]) => string,
): string {
  if (type.lanes === 1) return operation(...operands);
  const [low, high] = [0, 1].map((lane) =>
    operation(...operands.map((w) => laneOf(w, type, lane))),
  );
  return packLanes(low, high, type.bits / 2);
}

export function laneOf(word: string, type: DataType, lane: number): string {
  const bits = type.bits / type.lanes;
  return extend(lane ? `(${word}>>${bits})` : word, bits, type.kind === 'signed');
}

export function packLanes(low: string, high: string, bits: number): string {
  return `(${extend(low, bits, false)}|${high}<<${bits})`;
}
