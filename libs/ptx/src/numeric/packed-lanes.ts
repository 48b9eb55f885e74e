import { abs, max, min } from './globals';

type LaneFunction = (a: number, b: number) => number;

export const LANE_ARITHMETIC: Readonly<Record<string, LaneFunction>> = {
  vadd: (a, b) => a + b,
  vsub: (a, b) => a - b,
  vavrg: (a, b) => (a + b + (a + b >= 0 ? 1 : 0)) >> 1,
  vabsdiff: (a, b) => abs(a - b),
  vmin: min,
  vmax: max,
};

export const LANE_COMPARISONS: Readonly<Record<string, LaneFunction>> = {
  eq: (a, b) => +(a === b),
  ne: (a, b) => +(a !== b),
  lt: (a, b) => +(a < b),
  le: (a, b) => +(a <= b),
  gt: (a, b) => +(a > b),
  ge: (a, b) => +(a >= b),
};

/** Where an operand's lanes come from, as places among the lanes of `a` and then `b`. */
export interface LaneSource {
  readonly picks: readonly number[];
  readonly signed: boolean;
}

/** One SIMD video instruction. */
export interface LaneOperation {
  readonly bits: number;
  readonly apply: LaneFunction;
  readonly first: LaneSource;
  readonly second: LaneSource;
  /** The lanes that are computed. The others come from `c`. */
  readonly written: readonly number[];
  readonly bounds: readonly [number, number] | undefined;
  /** Adds the lanes to `c` instead of packing them. */
  readonly accumulates: boolean;
}

function pickLane(a: number, b: number, bits: number, source: LaneSource, lane: number): number {
  const start = source.picks[lane] * bits;
  const top = (start < 32 ? a : b) << (32 - bits - (start & 31));
  return source.signed ? top >> (32 - bits) : top >>> (32 - bits);
}

export function applyToLanes(operation: LaneOperation, a: number, b: number, c: number): number {
  const { bits, apply, first, second, written, bounds, accumulates } = operation;
  let result = c;
  for (const lane of written) {
    let value = apply(pickLane(a, b, bits, first, lane), pickLane(a, b, bits, second, lane));
    if (bounds) value = min(max(value, bounds[0]), bounds[1]);
    const mask = ((1 << bits) - 1) << (lane * bits);
    result = accumulates ? result + value : (result & ~mask) | ((value << (lane * bits)) & mask);
  }
  return result | 0;
}
