import type { Rope } from './spec';

/** A scaling that slows the pairs which turn slowly already, and leaves the fast ones. */
export interface Stretch {
  readonly factor: number;
  readonly originalContext: number;
  /** Pairs that turn more often than this in the original context are left alone. */
  readonly fastTurns: number;
  /** Pairs that turn less often than this are slowed by the whole factor. */
  readonly slowTurns: number;
}

/** RoPE with no scaling. */
export function plainRope(headSize: number, base: number): Rope {
  const frequencies = new Float32Array(headSize / 2).map((_, i) => base ** ((-2 * i) / headSize));
  return { frequencies, scale: 1 };
}

/** Divides each pair's frequency by its own factor. */
export function slowed(rope: Rope, factorOf: (pair: number, frequency: number) => number): Rope {
  return { ...rope, frequencies: rope.frequencies.map((f, pair) => f / factorOf(pair, f)) };
}

/** The factor for a pair that takes `share` of its slowed frequency, and the rest of its own. */
function blend(factor: number, share: number): number {
  const clamped = Math.min(Math.max(share, 0), 1);
  return 1 / (clamped / factor + 1 - clamped);
}

/** Llama 3 blends by how often a pair turns in the original context. */
export function llama3Rope(headSize: number, base: number, stretch: Stretch): Rope {
  const { factor, originalContext, fastTurns, slowTurns } = stretch;
  return slowed(plainRope(headSize, base), (_, frequency) => {
    const turns = (originalContext * frequency) / (2 * Math.PI);
    return blend(factor, (fastTurns - turns) / (fastTurns - slowTurns));
  });
}

/** YaRN blends by a pair's index, and sharpens attention to make up for the slowing. */
export function yarnRope(headSize: number, base: number, stretch: Stretch): Rope {
  const { factor, originalContext } = stretch;
  const pairThatTurns = (turns: number) =>
    (headSize * Math.log(originalContext / (2 * Math.PI * turns))) / (2 * Math.log(base));
  const first = Math.max(Math.floor(pairThatTurns(stretch.fastTurns)), 0);
  const last = Math.min(Math.ceil(pairThatTurns(stretch.slowTurns)), headSize - 1);
  const factorOf = (pair: number) => blend(factor, (pair - first) / (last - first || 0.001));
  return {
    ...slowed(plainRope(headSize, base), factorOf),
    scale: 1 + 0.1 * Math.log(Math.max(factor, 1)),
  };
}
