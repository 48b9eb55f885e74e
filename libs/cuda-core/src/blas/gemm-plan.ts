import { cublasComputeType_t, cublasOperation_t, cudaDataType_t } from '../driver/blas-functions';
import { allocationOf, type DeviceSlice } from '../api/memory/device-slice';
import { choose, invalid, toSize } from '../base/checks';
import type { BatchedGemmOptions } from './gemm-options';
import { Matrix, MAX_DIMENSION } from './matrix';

const DATA_TYPES: Readonly<Record<string, number>> = {
  f16: cudaDataType_t.CUDA_R_16F,
  bf16: cudaDataType_t.CUDA_R_16BF,
  f32: cudaDataType_t.CUDA_R_32F,
  f64: cudaDataType_t.CUDA_R_64F,
};

const IS_ROW_MAJOR = { 'row-major': true, 'column-major': false };

/** A checked product, in cuBLAS's column-major terms. It refers to no memory's owner. */
export interface GemmPlan {
  m: number;
  n: number;
  k: number;
  batches: number;
  left: Matrix;
  right: Matrix;
  result: Matrix;
  leftOperation: number;
  rightOperation: number;
  factorType: number;
  resultType: number;
  computeType: number;
  alpha: Float32Array | Float64Array;
  beta: Float32Array | Float64Array;
}

function checkTypes(a: DeviceSlice, b: DeviceSlice, c: DeviceSlice) {
  allocationOf(a, 'a').assertAlive();
  allocationOf(b, 'b').assertAlive();
  allocationOf(c, 'c').assertAlive();
  const { name, bytes } = a.type;
  const factorType = choose(DATA_TYPES, name, 'The element type of a');
  if (b.type.name !== name) throw invalid('The element type of b', `${name}, as in a`, b.type.name);
  const results: string[] = bytes === 2 ? [name, 'f32'] : [name];
  if (!results.includes(c.type.name)) {
    throw invalid('The element type of c', results.join(' or '), c.type.name);
  }
  return { factorType, resultType: DATA_TYPES[c.type.name] };
}

function computeTypeOf(typeName: string, tf32: boolean): number {
  if (typeName === 'f64') return cublasComputeType_t.CUBLAS_COMPUTE_64F;
  return typeName === 'f32' && tf32
    ? cublasComputeType_t.CUBLAS_COMPUTE_32F_FAST_TF32
    : cublasComputeType_t.CUBLAS_COMPUTE_32F;
}

function scale(value: number, what: string, typeName: string): Float32Array | Float64Array {
  if (typeof value !== 'number') throw invalid(what, 'a number', value);
  return typeName === 'f64' ? Float64Array.of(value) : Float32Array.of(value);
}

function operation(transposed: boolean): number {
  return transposed ? cublasOperation_t.CUBLAS_OP_T : cublasOperation_t.CUBLAS_OP_N;
}

/** Checks the types and shapes of a product. */
export function planGemm(options: BatchedGemmOptions): GemmPlan {
  const { a, b, c, alpha = 1, beta = 0, layout = 'row-major', tf32 = false } = options;
  const types = checkTypes(a, b, c);
  const [m, n, k, batches] = (['m', 'n', 'k', 'batches'] as const).map((name) =>
    toSize(options[name], name, MAX_DIMENSION),
  );
  const rowMajor = choose(IS_ROW_MAJOR, layout, 'The layout');
  const [transposeA, transposeB] = [Boolean(options.transposeA), Boolean(options.transposeB)];
  const matrix = (
    name: 'a' | 'b' | 'c',
    rows: number,
    columns: number,
    transposed: boolean,
    stride?: number,
  ) =>
    new Matrix({
      name,
      memory: options[name],
      rows,
      columns,
      byRows: rowMajor !== transposed,
      batches,
      leading: options[`ld${name}`],
      stride,
    });
  const matrixA = matrix('a', m, k, transposeA, options.strideA);
  const matrixB = matrix('b', k, n, transposeB, options.strideB);
  const result = matrix('c', m, n, false, options.strideC);
  result.assertWritable([matrixA, matrixB]);

  // To cuBLAS a row-major matrix is its own transpose, and (AB)' = B'A'.
  return {
    m: rowMajor ? n : m,
    n: rowMajor ? m : n,
    k,
    batches,
    left: rowMajor ? matrixB : matrixA,
    right: rowMajor ? matrixA : matrixB,
    result,
    leftOperation: operation(rowMajor ? transposeB : transposeA),
    rightOperation: operation(rowMajor ? transposeA : transposeB),
    factorType: types.factorType,
    resultType: types.resultType,
    computeType: computeTypeOf(a.type.name, tf32),
    alpha: scale(alpha, 'alpha', a.type.name),
    beta: scale(beta, 'beta', a.type.name),
  };
}
