import { clampToWord } from '../numeric/conversions';
import { A, B, C, emulatedDot, floatDot, integerDot } from '../numeric/tensor-core';
import type { Collective } from './collectives';
import type { Fragment } from './fragments';

/** How D comes from A, B and C once those are in hand. */
export interface Product {
  readonly d: Fragment;
  /** The length of k, and how much of it the hardware sums before it rounds. */
  readonly depth: number;
  readonly step: number;
  /** Whether an integer result is clamped rather than wrapped. */
  readonly saturates: boolean;
  readonly emulated?: boolean;
}

/** Writes D to a warp's first registers. Hot, and allocation-free. */
export function multiply(product: Product, fragments: Int32Array): void {
  const { d, depth, step, saturates, emulated } = product;
  const { rows, columns, pitch, element } = d;
  const half = element.bits === 16;
  for (let index = 0; index < rows.length; index++) {
    const a = rows[index] * depth;
    const b = columns[index] * depth;
    const c = rows[index] * pitch + columns[index];
    if (!element.format) {
      const sum = integerDot(a, b, c, depth);
      fragments[index] = saturates ? clampToWord(sum, -0x80000000, 0x7fffffff) : sum;
      continue;
    }
    let bits = emulated ? emulatedDot(a, b, c, step, half) : floatDot(a, b, c, step, half);
    for (let k = step; k < depth; k += step) {
      C.set(c, element, bits);
      bits = floatDot(a + k, b + k, c, step, half);
    }
    if (!half) fragments[index] = bits;
    else if (index & 1) fragments[index >> 1] |= bits << 16;
    else fragments[index >> 1] = bits;
  }
}

/** `mma` and `wmma.mma`. The registers handed over are A's, B's and C's, in that order. */
export function productOf(a: Fragment, b: Fragment, c: Fragment, product: Product): Collective {
  return (threads) => {
    const { fragments } = threads[0].warp;
    a.unpack(fragments, 0, A);
    b.unpack(fragments, a.registers, B);
    c.unpack(fragments, a.registers + b.registers, C);
    multiply(product, fragments);
  };
}
