import { refusal, toOptions } from '../checks';
import { type DType, DTYPES, isFloat, isHalf, promote } from '../dtype';
import { engineOf, type NDArray, toArrayArgument } from '../ndarray';
import { broadcastShapes, show, sizeOf } from '../shape';
import { cast, constant } from './apply';
import { storageOf } from './dense';
import { multiply } from './elementwise';
import { blasOf, MAX_SIDE, withBlas, withPlainKernel, withTensorCores } from './products';
import { sum } from './reductions';
import { broadcastTo, expandDims, reshape } from './views';

/** Options of `matmul`. */
export interface MatmulOptions {
  /** `false` uses Warpline's own kernels even where cuBLAS is installed. */
  cublas?: boolean;
}

function sumsIn(dtype: DType): DType {
  if (isFloat(dtype)) return isHalf(dtype) ? 'float32' : dtype;
  return DTYPES[dtype].bytes === 8 ? 'int64' : 'int32';
}

function multiplyBatches(x: NDArray, y: NDArray, cublas: boolean): NDArray {
  const { engine, dtype } = x;
  const [[, m, k], n] = [x.shape, y.shape[2]];
  const small = Math.max(...x.shape, n) <= MAX_SIDE;
  const blas = cublas && small && isFloat(dtype) && blasOf(engine);
  if (blas) return withBlas(blas, x, y);
  const tiled = m > 1 && n > 1 && k > 1;
  const tensorCores = isHalf(dtype) && engine.context.device.computeCapability.major >= 8;
  if (tiled && small && tensorCores) return withTensorCores(x, y);
  const [a, b] = [cast(x, sumsIn(dtype)), cast(y, sumsIn(dtype))];
  if (tiled) return cast(withPlainKernel(a, b), dtype);
  const terms = multiply(expandDims(a, { axis: 3 }), expandDims(b, { axis: 1 }));
  return cast(sum(terms, { axis: 2, dtype: a.dtype }), dtype);
}

/**
 * The matrix product, over the last two axes. The others broadcast, and an array of one axis is a row
 * on the left and a column on the right. 16-bit floats are summed in float32.
 */
export function matmul(a: NDArray, b: NDArray, options?: MatmulOptions): NDArray {
  const { cublas = true } = toOptions(options, 'cublas');
  const engine = engineOf(a, toArrayArgument(b, 'The second factor'));
  const [rows, columns] = [a.shape.slice(-2, -1), b.ndim > 1 ? b.shape.slice(-1) : []];
  const [before, beside] = [a.shape.slice(0, -2), b.shape.slice(0, -2)];
  const [m, n, k] = [sizeOf(rows), sizeOf(columns), a.shape[a.ndim - 1]];
  const clash = (size: number, i: number) =>
    size !== 1 && ![1, size].includes(beside.at(i - before.length) ?? 1);
  if (k === undefined || k !== b.shape.at(b.ndim > 1 ? -2 : -1) || before.some(clash)) {
    throw refusal(`Shapes ${show(a.shape)} and ${show(b.shape)} cannot be multiplied as matrices`);
  }
  const [dtype, batch] = [promote(a.dtype, b.dtype), broadcastShapes(before, beside)];
  const shape = [...batch, ...rows, ...columns];
  if (k * sizeOf(shape) === 0) return constant(engine, dtype, shape, 0);
  const [x, y] = [cast(a, dtype), cast(b, dtype)];
  [x, y].forEach(storageOf);
  const count = sizeOf(batch);
  // One matrix on the right serves the rows of every batch at once.
  const [left, right] =
    sizeOf(beside) === 1
      ? [reshape(x, [1, count * m, k]), reshape(y, [1, k, n])]
      : [
          reshape(broadcastTo(x, [...batch, m, k]), [count, m, k]),
          reshape(broadcastTo(y, [...batch, k, n]), [count, k, n]),
        ];
  return reshape(multiplyBatches(left, right, cublas), shape);
}
