import { clampToWord } from '../numeric/conversions';
import { toF16 } from '../numeric/float16';
import { fromF32, toF32 } from '../numeric/float32';
import * as tensorCore from '../numeric/tensor-core';
import type { Collective } from './collectives';
import type { Fragment } from './fragments';

const { A, B, C, ELEMENTS, emulatedDot, floatDot, integerDot, repeatsColumn } = tensorCore;

/** How D comes from A, B and C once those are in hand. */
export interface Product {
  readonly d: Fragment;
  /** The length of k, and how much of it the hardware sums before it rounds. */
  readonly depth: number;
  readonly step: number;
  /** Whether an integer result is clamped rather than wrapped. */
  readonly saturates: boolean;
  readonly emulated?: boolean;
  /** Set when C and D differ in type. The tensor core then works in f32, between conversions. */
  readonly mixed?: boolean;
}

const results = new Int32Array(C.values.length);

function resultAt(product: Product, a: number, b: number, c: number): number {
  const { d, depth, step, saturates, emulated, mixed } = product;
  const half = d.element.bits === 16;
  if (emulated) return emulatedDot(a, b, c, depth, half);
  if (!d.element.format) {
    const sum = integerDot(a, b, c, depth);
    return saturates ? clampToWord(sum, -0x80000000, 0x7fffffff) : sum | 0;
  }
  if (mixed) {
    C.set(c, ELEMENTS.f32, toF32(C.values[c]));
    const bits = floatDot(a, b, c, depth, false);
    return half ? toF16(fromF32(bits)) : bits;
  }
  for (let k = 0; ; k += step) {
    const bits = floatDot(a + k, b + k, c, step, half);
    if (k + step === depth) return bits;
    C.set(c, d.element, bits);
  }
}

/** Writes D to a warp's first registers. Hot, and allocation-free. */
export function multiply(product: Product, fragments: Int32Array): void {
  const { d, depth } = product;
  const { cells, pitch, height } = d;
  // A product with a vector fills the spare columns with zeros or with copies.
  const mayRepeat = product.step === depth && !product.emulated;
  for (let column = 0; column < pitch; column++) {
    const repeats = mayRepeat && column > 0 && repeatsColumn(column, depth, height, pitch);
    for (let row = 0, cell = column; row < height; row++, cell += pitch) {
      results[cell] = repeats
        ? results[cell - 1]
        : resultAt(product, row * depth, column * depth, cell);
    }
  }
  if (d.element.bits === 32) {
    for (let word = 0; word < cells.length; word++) fragments[word] = results[cells[word]];
    return;
  }
  for (let word = 0; 2 * word < cells.length; word++) {
    fragments[word] = results[cells[2 * word]] | (results[cells[2 * word + 1]] << 16);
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
