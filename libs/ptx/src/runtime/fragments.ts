// A matrix instruction's operands are spread over the registers of a warp. They are handed over in
// `warp.fragments`, where a lane's register r is at `32 * r + lane`.
import type { Element, Matrix } from '../numeric/tensor-core';

/** The row and column of a lane's nth element. Both A and B have k as their columns. */
export type LaneMap = (lane: number, nth: number) => readonly [row: number, column: number];

/**
 * The usual map. The matrix is cut into tiles of 8 rows, with four lanes to a row and `run`
 * neighbouring elements to a lane. Tiles are taken down a band of `band` rows, then across it.
 */
export function tiled(columns: number, run: number, band: number): LaneMap {
  const [down, across] = [band / 8, columns / (4 * run)];
  return (lane, nth) => {
    const tile = Math.floor(nth / run);
    const row = Math.floor(tile / (down * across)) * band + (tile % down) * 8 + (lane >> 2);
    return [row, ((Math.floor(tile / down) % across) * 4 + (lane & 3)) * run + (nth % run)];
  };
}

/** Which part of a matrix each register holds. The tables are by register, lane and element. */
export class Fragment {
  readonly rows: Int32Array;
  readonly columns: Int32Array;
  readonly cells: Int32Array;
  readonly perRegister: number;
  readonly height: number;

  constructor(
    readonly element: Element,
    readonly registers: number,
    /** The cells from one row of the matrix to the next. */
    readonly pitch: number,
    map: LaneMap,
  ) {
    const perRegister = (this.perRegister = 32 / element.bits);
    const places = Array.from({ length: registers * 32 * perRegister }, (_, index) => {
      const word = Math.floor(index / perRegister);
      return map(word & 31, (word >> 5) * perRegister + (index % perRegister));
    });
    this.rows = Int32Array.from(places, ([row]) => row);
    this.columns = Int32Array.from(places, ([, column]) => column);
    this.cells = Int32Array.from(places, ([row, column]) => row * pitch + column);
    this.height = this.rows.reduce((a, b) => Math.max(a, b)) + 1;
  }

  /** Fills a matrix from the registers that start at `first`. */
  unpack(fragments: Int32Array, first: number, into: Matrix): void {
    into.scatter(this.cells, this.element, fragments, 32 * first);
  }
}

const known = new Map<string, Fragment>();

/** An operand laid out in tiles. A kernel may have thousands of instructions that share one. */
export function tiledFragment(
  role: 'a' | 'b' | 'c',
  element: Element,
  rows: number,
  columns: number,
): Fragment {
  const key = [role, element.name, rows, columns].join();
  const run = role === 'c' ? 2 : 32 / element.bits;
  const map = tiled(columns, run, role === 'b' ? 8 : Math.min(rows, 16));
  const registers = (rows * columns * element.bits) / (32 * 32);
  const fragment = known.get(key) ?? new Fragment(element, registers, columns, map);
  known.set(key, fragment);
  return fragment;
}
