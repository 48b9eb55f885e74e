import { ArgumentError } from '../base/errors';
import type { DeviceSlice } from '../api/memory/device-slice';
import { invalid, toSize } from '../base/checks';

/** cuBLAS takes dimensions as `int`. */
export const MAX_DIMENSION = 2 ** 31 - 1;

/** A batch of matrices as the user describes it. */
export interface MatrixRequest {
  name: 'a' | 'b' | 'c';
  memory: DeviceSlice;
  rows: number;
  columns: number;
  /** Whether its rows, rather than its columns, are contiguous in memory. */
  byRows: boolean;
  batches: number;
  leading: number | undefined;
  stride: number | undefined;
}

/** A batch of matrices that is known to lie within its memory. Distances are in elements. */
export class Matrix {
  readonly name: 'a' | 'b' | 'c';
  readonly #start: number;
  readonly leading: number;
  readonly stride: number;
  readonly #end: number;
  /** The bytes of one row or column, and how many follow at what distance in bytes. */
  readonly #width: number;
  readonly #steps: (readonly [count: number, bytes: number])[];
  readonly #batchesOverlap: boolean;

  constructor({ name, memory, rows, columns, byRows, batches, leading, stride }: MatrixRequest) {
    const [lines, width] = byRows ? [rows, columns] : [columns, rows];
    const least = Math.max(width, 1);
    this.name = name;
    this.#start = memory.position;
    this.leading = toSize(leading ?? least, `ld${name}`, MAX_DIMENSION);
    if (this.leading < least) throw invalid(`ld${name}`, `at least ${least}`, leading);
    this.stride = toSize(stride ?? lines * this.leading, `stride${name.toUpperCase()}`);

    const one = (lines - 1) * this.leading + width;
    const needed = lines * width * batches === 0 ? 0 : (batches - 1) * this.stride + one;
    const exact = leading === undefined && stride === undefined;
    if (exact ? memory.length !== needed : memory.length < needed) {
      const shape = [...(batches === 1 ? [] : [batches]), rows, columns].join(' x ');
      const message = `${name} has ${memory.length} elements, but its shape, ${shape}, takes ${needed}`;
      throw new ArgumentError('OUT_OF_BOUNDS', message, memory.length, needed);
    }
    this.#end = this.#start + needed * memory.type.bytes;
    const { bytes } = memory.type;
    this.#width = width * bytes;
    this.#steps = [
      [lines, this.leading * bytes],
      [this.stride ? batches : 1, this.stride * bytes],
    ];
    // Matrices may follow one another, or lie side by side as the heads of attention do.
    const sideBySide = this.stride >= width && (batches - 1) * this.stride + width <= this.leading;
    this.#batchesOverlap = needed > 0 && batches > 1 && this.stride < one && !sideBySide;
  }

  /** Refuses a result that would be written over itself or over a factor. */
  assertWritable(factors: readonly Matrix[]): void {
    if (this.#batchesOverlap) {
      throw invalid('strideC', 'large enough to keep the results apart', this.stride);
    }
    for (const factor of factors) {
      if (this.#overlaps(factor)) {
        throw new ArgumentError('INVALID_ARGUMENT', `${this.name} must not overlap ${factor.name}`);
      }
    }
  }

  /** Blocks of one larger matrix can cross without sharing an element. */
  #overlaps(other: Matrix): boolean {
    if (Math.max(this.#start, other.#start) >= Math.min(this.#end, other.#end)) return false;
    // Every line starts a whole number of periods after its matrix, which settles the usual cases at once.
    const steps = [...this.#steps, ...other.#steps].filter(([count]) => count > 1);
    const period = steps.map(([, bytes]) => bytes).reduce(commonDivisor, 0);
    const phase = (((other.#start - this.#start) % period) + period) % period;
    if (phase >= this.#width && phase + other.#width <= period) return false;

    const [ours, theirs] = [this.#lineStarts(), other.#lineStarts()];
    for (let i = 0, j = 0; i < ours.length && j < theirs.length;) {
      if (ours[i] + this.#width <= theirs[j]) i++;
      else if (theirs[j] + other.#width <= ours[i]) j++;
      else return true;
    }
    return false;
  }

  #lineStarts(): Float64Array {
    const [[lines, leading], [batches, stride]] = this.#steps;
    const startOf = (i: number) =>
      this.#start + (i % lines) * leading + Math.floor(i / lines) * stride;
    return new Float64Array(lines * batches).map((_, i) => startOf(i)).sort();
  }
}

const commonDivisor = (a: number, b: number): number => (b === 0 ? a : commonDivisor(b, a % b));
