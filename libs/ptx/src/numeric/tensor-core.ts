// The arithmetic of a Hopper tensor core. It is not IEEE's: the products of one step and the value
// that they are added to are aligned to the largest exponent among them, cut to 25 bits after the
// point, and summed exactly. The sum is cut again to f32, or rounded to f16.
// These loops run for every multiplication, so they work in place and allocate nothing.
import * as halves from './float16';
import { type Format, FORMATS, powersOfTwo } from './formats';
import * as globals from './globals';

const { abs, fround, INFINITY } = globals;
const { F16, fromF16, toF16 } = halves;
const FRACTION_BITS = 25;
/** Stand-in exponents, which stay apart from real ones when two are added. */
const ZERO = -1000;
const NOT_FINITE = 4000;
const LOWEST_ALIGNMENT = -133;

const POWER_BIAS = 320;
const POWERS = powersOfTwo(POWER_BIAS);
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

/** Every matrix has this many cells, so that a masked index needs no check of its bounds. */
const CELLS = 8192;
const CELL_MASK = CELLS - 1;
const STEP_MASK = CELLS - 4;

/** A matrix's elements as numbers, with the exponent fields that they came with. */
export class Matrix {
  readonly values = new Float64Array(CELLS);
  readonly exponents = new Int32Array(CELLS);

  /** Sets the listed cells from the elements of the words from `first` on. */
  scatter(cells: Int32Array, element: Element, words: Int32Array, first: number): void {
    const { values, exponents } = this;
    const { length } = cells;
    if (element.format !== F16) {
      for (let index = 0, bit = 0; index < length; index++, bit += element.bits) {
        this.set(cells[index], element, words[first + (bit >> 5)] >> bit);
      }
      return;
    }
    for (let index = 0; index < length; index += 2) {
      const word = words[first + (index >> 1)];
      const low = cells[index];
      const high = cells[index + 1];
      values[low] = fromF16(word);
      values[high] = fromF16(word >> 16);
      exponents[low] = F16_EXPONENTS[word & 0x7fff];
      exponents[high] = F16_EXPONENTS[(word >> 16) & 0x7fff];
    }
  }

  /** Sets a cell from the low bits of a word. */
  set(cell: number, { bits, signed, format }: Element, word: number): void {
    const unused = 32 - bits;
    if (!format) {
      this.values[cell] = signed ? (word << unused) >> unused : (word << unused) >>> unused;
    } else if (format === F16) {
      this.values[cell] = fromF16(word);
      this.exponents[cell] = F16_EXPONENTS[word & 0x7fff];
    } else {
      // bf16 and tf32 are the top of an f32. The rest of a tf32's word is ignored.
      const top = (word << unused) & (-1 << (23 - format.mantissaBits));
      singleBits[0] = top;
      this.values[cell] = single[0];
      this.exponents[cell] = exponentOf(top & 0x7fffffff, 23, 127);
    }
  }
}

function exponentOf(magnitude: number, mantissaBits: number, bias: number): number {
  const field = magnitude >> mantissaBits;
  return magnitude === 0 ? ZERO : field > 2 * bias ? NOT_FINITE : (field || 1) - bias;
}

const F16_EXPONENTS = Int16Array.from({ length: 1 << 15 }, (_, bits) => exponentOf(bits, 10, 15));

/** The operands of the product in hand. A row of `A` or `B` runs along k. */
export const [A, B, C] = [new Matrix(), new Matrix(), new Matrix()];
const { values: left, exponents: leftExponents } = A;
const { values: right, exponents: rightExponents } = B;
const { values: addends, exponents: addendExponents } = C;

/** Whether a column of C and its row of B equal the ones before, so that its results do too. */
export function repeatsColumn(column: number, depth: number, rows: number, pitch: number): boolean {
  for (let cell = column * depth; cell < (column + 1) * depth; cell++) {
    if (right[cell] !== right[cell - depth]) return false;
  }
  for (let cell = column; cell < rows * pitch; cell += pitch) {
    if (addends[cell] !== addends[cell - 1]) return false;
  }
  return true;
}

/** Cell `c` of `C` plus the dot product of `count` cells from `a` of `A` and `b` of `B`. */
export function integerDot(a: number, b: number, c: number, count: number): number {
  let sum = addends[c];
  for (let k = 0; k < count; k += 4) {
    const i = (a + k) & STEP_MASK;
    const j = (b + k) & STEP_MASK;
    sum +=
      left[i] * right[j] +
      left[i + 1] * right[j + 1] +
      (left[i + 2] * right[j + 2] + left[i + 3] * right[j + 3]);
  }
  return sum;
}

/** Without a branch, which would be mispredicted. */
function larger(a: number, b: number): number {
  const difference = (a - b) | 0;
  return (a - (difference & (difference >> 31))) | 0;
}

/** As {@link integerDot}, for one step of floating-point work. Gives the bits of an f32 or f16. */
export function floatDot(a: number, b: number, c: number, count: number, half: boolean): number {
  let top = larger(addendExponents[c & CELL_MASK], LOWEST_ALIGNMENT);
  for (let k = 0; k < count; k = (k + 4) | 0) {
    const i = (a + k) & STEP_MASK;
    const j = (b + k) & STEP_MASK;
    const e0 = (leftExponents[i] + rightExponents[j]) | 0;
    const e1 = (leftExponents[i + 1] + rightExponents[j + 1]) | 0;
    const e2 = (leftExponents[i + 2] + rightExponents[j + 2]) | 0;
    const e3 = (leftExponents[i + 3] + rightExponents[j + 3]) | 0;
    top = larger(top, larger(larger(e0, e1), larger(e2, e3)));
  }
  if (top > POWER_BIAS) return resultBits(integerDot(a, b, c, count), half);

  const scale = POWERS[POWER_BIAS + FRACTION_BITS - top];
  // Sixteen products, each below 2^27, fit in a word.
  let products = 0;
  for (let k = 0; k < count; k = (k + 4) | 0) {
    const i = (a + k) & STEP_MASK;
    const j = (b + k) & STEP_MASK;
    const p0 = (left[i] * right[j] * scale) | 0;
    const p1 = (left[i + 1] * right[j + 1] * scale) | 0;
    const p2 = (left[i + 2] * right[j + 2] * scale) | 0;
    const p3 = (left[i + 3] * right[j + 3] * scale) | 0;
    products = (products + p0 + p1 + p2 + p3) | 0;
  }
  const sum = products + ((addends[c & CELL_MASK] * scale) | 0);
  return resultBits(sum * POWERS[POWER_BIAS + top - FRACTION_BITS], half);
}

/** As {@link floatDot}, for the shape that Hopper has no tensor core for: it uses plain f32 work. */
export function emulatedDot(a: number, b: number, c: number, count: number, half: boolean): number {
  let sum = half ? -0 : 0;
  for (let k = 0; k < count; k++) sum = fround(sum + left[a + k] * right[b + k]);
  return resultBits(fround(sum + addends[c]), half);
}

const F32_OVERFLOW = 2 ** 128;

function resultBits(value: number, half: boolean): number {
  if (half) return toF16(value);
  if (value !== value) return 0x7fffffff;
  const magnitude = abs(value);
  single[0] = magnitude < F32_OVERFLOW ? value : value * INFINITY;
  return singleBits[0] - +(magnitude < F32_OVERFLOW && abs(single[0]) > magnitude);
}
