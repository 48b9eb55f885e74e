import type { DeviceSlice } from '../api/memory/device-slice';
import type { OnStream } from '../api/stream/stream';

/** The element types that can be multiplied. More may be added. */
export type GemmType = 'f16' | 'bf16' | 'f32' | 'f64';

/** The element types of a product: that of its factors, or `f32` for 16-bit ones. */
export type GemmResultType<T extends GemmType> = T extends 'f16' | 'bf16' ? T | 'f32' : T;

/**
 * The product `c = alpha * a * b + beta * c`. A matrix's memory must be exactly its size, unless its
 * leading dimension or stride is given: then it may be longer.
 */
export interface GemmOptions<T extends GemmType = GemmType> extends OnStream {
  /** The rows of `a` and of `c`. */
  readonly m: number;
  /** The columns of `b` and of `c`. */
  readonly n: number;
  /** The columns of `a`, and the rows of `b`. */
  readonly k: number;
  /** The left factor, m by k. */
  readonly a: DeviceSlice<T>;
  /** The right factor, k by n. */
  readonly b: DeviceSlice<NoInfer<T>>;
  /** The result, m by n. It must share no element with `a` or `b`. */
  readonly c: DeviceSlice<GemmResultType<NoInfer<T>>>;
  /** Whether `a` is stored as its transpose, k by m. */
  readonly transposeA?: boolean;
  /** Whether `b` is stored as its transpose, n by k, as the weights of a linear layer are. */
  readonly transposeB?: boolean;
  /** Scales the product. Defaults to 1. */
  readonly alpha?: number;
  /** Scales what `c` held. Defaults to 0, and then `c` is not read. */
  readonly beta?: number;
  /** Whether rows or columns are contiguous, in all three matrices. Defaults to `row-major`. */
  readonly layout?: 'row-major' | 'column-major';
  /** Elements from one stored row of `a` to the next (or column, when column-major). */
  readonly lda?: number;
  /** The same for `b`. */
  readonly ldb?: number;
  /** The same for `c`. */
  readonly ldc?: number;
  /** Lets tensor cores multiply `f32` with 10 bits of fraction, for speed. */
  readonly tf32?: boolean;
}

/** Several products of one shape, evenly spaced in memory. */
export interface BatchedGemmOptions<T extends GemmType = GemmType> extends GemmOptions<T> {
  /** How many products. */
  readonly batches: number;
  /** Elements from one `a` to the next. By default they are end to end; 0 uses one for all. */
  readonly strideA?: number;
  /** The same for `b`. */
  readonly strideB?: number;
  /** The same for `c`, where the matrices must not overlap. */
  readonly strideC?: number;
}
