import { MAX_AXES } from '../shape';

/**
 * The table of 64-bit integers that tells a fused kernel its shapes. No shape is in its code.
 *
 * After the header come each operand's offset, and then for each dimension its size, the
 * inverse of that as a float64, and each operand's stride, in bytes. The result is the last operand. A row's dimensions come first, and
 * within each group the innermost. Dimension 0 is counted in vectors.
 */
export const HEADER = {
  rows: 0,
  /** The vectors of a row. */
  vectors: 1,
  /** The elements of dimension 0. */
  length: 2,
  /** How many whole vectors of 16 bytes the quick loop may take from the start of a row. */
  whole: 3,
  innerDimensions: 4,
  dimensions: 5,
  /** The bits of a thread's number that say which of a row's lanes it is: the lowest, and how many. */
  laneShift: 6,
  laneBits: 7,
  /** How many blocks share a row. */
  splits: 8,
  /** With several, the pass that this launch makes. Each block leaves its part for the next launch. */
  stage: 9,
} as const;

export const OFFSETS = Object.keys(HEADER).length;
export const DIMENSIONS = MAX_AXES + 1;
export const BLOCK_BITS = 8;
export const BLOCK = 1 << BLOCK_BITS;
/** The room for one state of a reduction. */
export const STATE_BYTES = 16;

/** Where a dimension's size is, followed by its inverse and its strides. */
export const entryOf = (dimension: number, operands: number): number =>
  OFFSETS + operands + dimension * (2 + operands);

export class Table {
  readonly bytes: Uint8Array;
  readonly #view: DataView;

  constructor(readonly operands: number) {
    this.bytes = new Uint8Array(8 * entryOf(DIMENSIONS, operands));
    this.#view = new DataView(this.bytes.buffer);
  }

  set(index: number, value: number): void {
    this.#view.setUint32(8 * index, value, true);
    this.#view.setInt32(8 * index + 4, Math.floor(value / 2 ** 32), true);
  }

  setDimension(dimension: number, size: number, strides: number[]): void {
    const start = entryOf(dimension, this.operands);
    this.set(start, size);
    this.#view.setFloat64(8 * (start + 1), 1 / size, true);
    strides.forEach((stride, i) => this.set(start + 2 + i, stride));
  }
}
