import { cudaDataType_t } from '../../driver/blas-functions';
import { floatCodec } from '@warpline/ptx/float';
import type { KernelMemory } from '../memory/kernel-memory';
import type { Task } from '../queue/work';

/** How the elements of a matrix lie in memory. */
export interface ElementFormat {
  readonly bytes: number;
  read(view: DataView, at: number): number;
  write(view: DataView, at: number, value: number): void;
}

/** A column-major matrix, or the first of a batch of them. */
export interface Matrix {
  readonly address: number;
  readonly format: ElementFormat;
  /** Its shape as stored, before any transposition. */
  readonly rows: number;
  readonly columns: number;
  /** Elements between columns, and between matrices. */
  readonly leading: number;
  readonly stride: number;
  readonly transposed: boolean;
}

/** `c = alpha * a * b + beta * c`, for each member of a batch. */
export interface Gemm {
  readonly a: Matrix;
  readonly b: Matrix;
  readonly c: Matrix;
  readonly depth: number;
  readonly alpha: number;
  readonly beta: number;
  readonly batches: number;
}

const STEP_PRODUCTS = 500_000;
/** Converting an element costs about as much as this many products. */
const ELEMENT_COST = 10;

function narrow(type: 'f16' | 'bf16'): ElementFormat {
  const codec = floatCodec(type);
  return {
    bytes: 2,
    read: (view, at) => codec.decode(view.getUint16(at, true)),
    write: (view, at, value) => view.setUint16(at, codec.encode(value), true),
  };
}

export const FORMATS: Partial<Record<number, ElementFormat>> = {
  [cudaDataType_t.CUDA_R_16F]: narrow('f16'),
  [cudaDataType_t.CUDA_R_16BF]: narrow('bf16'),
  [cudaDataType_t.CUDA_R_32F]: {
    bytes: 4,
    read: (view, at) => view.getFloat32(at, true),
    write: (view, at, value) => view.setFloat32(at, value, true),
  },
  [cudaDataType_t.CUDA_R_64F]: {
    bytes: 8,
    read: (view, at) => view.getFloat64(at, true),
    write: (view, at, value) => view.setFloat64(at, value, true),
  },
};

/** One product in progress. Sums are kept as doubles and rounded once. */
class Product {
  private effort = 0;

  constructor(
    private readonly memory: KernelMemory,
    private readonly gemm: Gemm,
  ) {}

  *run(): Task {
    const { a, b, c, alpha, beta, batches } = this.gemm;
    if (c.rows === 0 || c.columns === 0) return;
    // As in BLAS, a factor of zero means that the matrix is not read, NaNs and all.
    const depth = alpha === 0 ? 0 : this.gemm.depth;
    const { format } = c;
    const [left, right] = [c.rows, c.columns].map((count) => new Float64Array(count * depth));
    for (let batch = 0; batch < batches; batch++) {
      if (depth > 0) yield* this.load(a, batch, left, !a.transposed);
      if (depth > 0) yield* this.load(b, batch, right, b.transposed);
      for (let column = 0; column < c.columns; column++) {
        const view = this.column(c, batch, column, true);
        for (let row = 0; row < c.rows; row++) {
          const sum = dot(left, row * depth, right, column * depth, depth);
          const old = beta === 0 ? 0 : beta * format.read(view, row * format.bytes);
          format.write(view, row * format.bytes, alpha * sum + old);
        }
        if (this.tired(c.rows * (depth + ELEMENT_COST))) yield 'busy';
      }
    }
  }

  /** Unpacks a matrix so that each run of the summed dimension is contiguous. */
  private *load(matrix: Matrix, batch: number, into: Float64Array, byRows: boolean) {
    const { rows, columns, format } = matrix;
    for (let column = 0; column < columns; column++) {
      const view = this.column(matrix, batch, column, false);
      for (let row = 0; row < rows; row++) {
        const at = byRows ? row * columns + column : column * rows + row;
        into[at] = format.read(view, row * format.bytes);
      }
      if (this.tired(rows * ELEMENT_COST)) yield 'busy' as const;
    }
  }

  /** Looked up afresh for each column, because memory may be freed while this work is paused. */
  private column(matrix: Matrix, batch: number, column: number, written: boolean): DataView {
    const { address, format, rows, leading, stride } = matrix;
    const start = address + (batch * stride + column * leading) * format.bytes;
    return this.memory.range('cuBLAS GEMM', start, rows * format.bytes, written);
  }

  private tired(effort: number): boolean {
    this.effort += effort;
    if (this.effort < STEP_PRODUCTS) return false;
    this.effort = 0;
    return true;
  }
}

function dot(x: Float64Array, xAt: number, y: Float64Array, yAt: number, length: number): number {
  let sum = 0;
  for (let index = 0; index < length; index++) sum += x[xAt + index] * y[yAt + index];
  return sum;
}

export function runGemm(memory: KernelMemory, gemm: Gemm): Task {
  return new Product(memory, gemm).run();
}
