// The arithmetic of a Hopper tensor core. It is not IEEE's: the products of one step and the value
// that they are added to are aligned to the largest exponent among them, cut to 25 bits after the
// point, and summed exactly. The sum is cut again to f32, or rounded to f16.
// These loops run for every multiplication, so they work in place and allocate nothing.
import * as halves from './float16';
import { type Format, FORMATS } from './formats';
import * as globals from './globals';

const { abs, fround, INFINITY } = globals;
const { F16, fromF16, toF16 } = halves;
const FRACTION_BITS = 25;
/** Stand-in exponents, which stay apart from real ones when two are added. */
const ZERO = -1000;
const NOT_FINITE = 4000;
const LOWEST_ALIGNMENT = -133;

const POWER_BIAS = 320;
const POWERS = Float64Array.from({ length: 2 * POWER_BIAS }, (_, i) => 2 ** (i - POWER_BIAS));
const single = new Float32Array(1);
const singleBits = new Int32Array(single.buffer);

/** The type of a matrix's elements. */
export interface Element {
  readonly name: string;
  /** The width that it takes in a register or in memory. */
  readonly bits: number;
  readonly signed: boolean;
  readonly format: Format | undefined;
}

export const ELEMENTS: Readonly<Record<string, Element>> = Object.fromEntries(
  Object.entries({ f16: 16, bf16: 16, tf32: 32, f32: 32, s8: 8, u8: 8, s32: 32 }).map(
    ([name, bits]) => [name, { name, bits, signed: name[0] === 's', format: FORMATS.get(name) }],
  ),
);

/** A matrix's elements as numbers, with the exponent fields that they came with. */
export class Matrix {
  readonly values: Float64Array;
  readonly exponents: Int32Array;

  constructor(cells: number) {
    this.values = new Float64Array(cells);
    this.exponents = new Int32Array(cells);
  }

  /** Sets a cell from the low bits of a word. */
  set(cell: number, { bits, signed, format }: Element, word: number): void {
    const unused = 32 - bits;
    if (!format) {
      this.values[cell] = signed ? (word << unused) >> unused : (word << unused) >>> unused;
    } else if (format === F16) {
      this.setFloat(cell, fromF16(word), (word >> 10) & 31, 15);
    } else {
      // bf16 and tf32 are the top of an f32. The rest of a tf32's word is ignored.
      const top = (word << unused) & (-1 << (23 - format.mantissaBits));
      singleBits[0] = top;
      this.setFloat(cell, single[0], (top >> 23) & 255, 127);
    }
  }

  private setFloat(cell: number, value: number, field: number, bias: number): void {
    this.values[cell] = value;
    this.exponents[cell] = value === 0 ? ZERO : field > 2 * bias ? NOT_FINITE : (field || 1) - bias;
  }
}

/** The operands of the product in hand. A row of `A` or `B` runs along k. */
export const A = new Matrix(32 * 32);
export const B = new Matrix(256 * 32);
export const C = new Matrix(32 * 256);

/** Cell `c` of `C` plus the dot product of `count` cells from `a` of `A` and `b` of `B`. */
export function integerDot(a: number, b: number, c: number, count: number): number {
  const left = A.values;
  const right = B.values;
  let sum = C.values[c];
  for (let k = 0; k < count; k += 4) {
    const i = a + k;
    const j = b + k;
    sum +=
      left[i] * right[j] +
      left[i + 1] * right[j + 1] +
      (left[i + 2] * right[j + 2] + left[i + 3] * right[j + 3]);
  }
  return sum;
}

/** Without a branch, which would be mispredicted. */
function larger(a: number, b: number): number {
  const difference = a - b;
  return a - (difference & (difference >> 31));
}

/** As {@link integerDot}, for one step of floating-point work. Gives the bits of an f32 or f16. */
export function floatDot(a: number, b: number, c: number, count: number, half: boolean): number {
  const leftExponents = A.exponents;
  const rightExponents = B.exponents;
  let top = larger(C.exponents[c], LOWEST_ALIGNMENT);
  for (let k = 0; k < count; k += 2) {
    const first = leftExponents[a + k] + rightExponents[b + k];
    top = larger(top, larger(first, leftExponents[a + k + 1] + rightExponents[b + k + 1]));
  }
  if (top > POWER_BIAS) return resultBits(integerDot(a, b, c, count), half);

  const left = A.values;
  const right = B.values;
  const scale = POWERS[POWER_BIAS + FRACTION_BITS - top];
  // Sixteen products, each below 2^27, fit in a word.
  let products = 0;
  for (let k = 0; k < count; k += 2) {
    const first = (left[a + k] * right[b + k] * scale) | 0;
    products = (products + first + ((left[a + k + 1] * right[b + k + 1] * scale) | 0)) | 0;
  }
  const sum = products + ((C.values[c] * scale) | 0);
  return resultBits(sum * POWERS[POWER_BIAS + top - FRACTION_BITS], half);
}

/** As {@link floatDot}, for the shape that Hopper has no tensor core for: it uses plain f32 work. */
export function emulatedDot(a: number, b: number, c: number, count: number, half: boolean): number {
  let sum = 0;
  for (let k = 0; k < count; k++) sum = fround(sum + A.values[a + k] * B.values[b + k]);
  return resultBits(fround(sum + C.values[c]), half);
}

const F32_OVERFLOW = 2 ** 128;

function resultBits(value: number, half: boolean): number {
  if (half) return toF16(value);
  if (value !== value) return 0x7fffffff;
  const magnitude = abs(value);
  single[0] = magnitude < F32_OVERFLOW ? value : value * INFINITY;
  return singleBits[0] - +(magnitude < F32_OVERFLOW && abs(single[0]) > magnitude);
}
