import { type DeviceSlice, UnavailableError } from '@warpline/cuda-core';
import { type Blas, type GemmType, getBlas } from '@warpline/cuda-core/blas';
import type { Engine } from '../engine/engine';
import { matmulModule } from '../kernels/generated/matmul';
import { tensorCoresModule } from '../kernels/generated/tensor-cores';
import type { NDArray } from '../ndarray';
import { allocate, dense, memoryOf, storageOf } from './dense';
import { constant } from './apply';
import { concat, matrixTranspose } from './views';

// Each function here multiplies arrays of one dtype, [batches, m, k] by [batches, k, n].

/** The stages of `tensor-cores.cu`. */
const STAGES_BYTES = 4 * (128 + 256) * 32 * 2;
/** cuBLAS and the tensor-core kernel count in 32 bits. */
export const MAX_SIDE = 2 ** 31 - 1024;

/** Matrices whose rows, or else whose columns, are contiguous. */
interface Factor {
  memory: DeviceSlice<GemmType>;
  transposed: boolean;
  /** The elements of a contiguous line, those from one line to the next, and from matrix to matrix. */
  width: number;
  leading: number;
  stride: number;
}

function lying(x: NDArray, transposed: boolean): Factor | undefined {
  const memory = storageOf(x).memory.slice(x.node.offset) as DeviceSlice<GemmType>;
  const [across, along] = transposed ? [2, 1] : [1, 2];
  const { shape, strides } = x.node;
  const width = shape[along];
  const leading = shape[across] === 1 ? width : strides[across];
  const stride = shape[0] === 1 ? 0 : strides[0];
  const spaced = leading === width || (leading > width && leading <= MAX_SIDE);
  if ((width > 1 && strides[along] !== 1) || !spaced || stride < 0) return undefined;
  return { memory, transposed, width, leading, stride };
}

/** An array as a factor, copied where it does not lie as one that is `usable`. */
function factorOf(x: NDArray, usable: (factor: Factor) => boolean = () => true): Factor {
  const found = [lying(x, false), lying(x, true)].find((factor) => factor && usable(factor));
  return found ?? (lying(dense(x), false) as Factor);
}

const handles = new WeakMap<Engine, Blas | undefined>();

export function blasOf(engine: Engine): Blas | undefined {
  try {
    if (!handles.has(engine)) handles.set(engine, getBlas(engine.context));
  } catch (error) {
    if (!(error instanceof UnavailableError)) throw error;
    handles.set(engine, undefined);
  }
  return handles.get(engine);
}

export function withBlas(blas: Blas, x: NDArray, y: NDArray): NDArray {
  const { engine } = x;
  const [[batches, m, k], n] = [x.shape, y.shape[2]];
  const [a, b] = [factorOf(x), factorOf(y)];
  const result = allocate(engine, x.dtype, [batches, m, n], x, y);
  blas.gemmBatched({
    batches,
    m,
    n,
    k,
    a: a.memory,
    transposeA: a.transposed,
    lda: a.leading,
    strideA: a.stride,
    b: b.memory,
    transposeB: b.transposed,
    ldb: b.leading,
    strideB: b.stride,
    c: memoryOf<GemmType>(result),
    stream: engine.stream,
  });
  engine.launched();
  return result;
}

function productOf(a: Factor, b: Factor, result: NDArray) {
  const [, m, n] = result.shape;
  return {
    ...{ a: a.memory, b: b.memory, c: memoryOf(result), m, n, k: a.width },
    ...{ lda: a.leading, ldb: b.leading, strideA: a.stride, strideB: b.stride },
    transposed: +b.transposed,
  };
}

const tilesOf = ({ shape: [batches, m, n] }: NDArray, rows: number, columns: number) =>
  batches * Math.ceil(m / rows) * Math.ceil(n / columns);

/** For float32, float64, int32 and int64. */
export function withPlainKernel(x: NDArray, y: NDArray): NDArray {
  const [a, b] = [factorOf(x, ({ transposed }) => !transposed), factorOf(y)];
  const result = allocate(x.engine, x.dtype, x.shape.with(2, y.shape[2]), x, y);
  const launch = { grid: tilesOf(result, 64, 64), block: 256 };
  x.engine.launch(matmulModule, `multiply<${x.dtype}>`, launch, productOf(a, b, result));
  return result;
}

function isAligned({ memory, width, leading, stride }: Factor): boolean {
  return memory.address % 16n === 0n && [width, leading, stride].every((count) => count % 8 === 0);
}

/** A copy whose rows are filled up with zeros to a multiple of 16 bytes. */
function padded(x: NDArray): NDArray {
  return concat([x, constant(x.engine, x.dtype, x.shape.with(2, -x.shape[2] & 7), 0)], { axis: 2 });
}

export function withTensorCores(x: NDArray, y: NDArray): NDArray {
  const aligned = (factor?: Factor) => (factor && isAligned(factor) ? factor : undefined);
  const a = aligned(lying(x, false)) ?? (lying(padded(x), false) as Factor);
  const asItLies = x.shape[2] % 8 === 0 && (aligned(lying(y, false)) ?? aligned(lying(y, true)));
  const b = asItLies || {
    ...(lying(padded(matrixTranspose(y)), false) as Factor),
    transposed: true,
  };
  const result = allocate(x.engine, x.dtype, x.shape.with(2, y.shape[2]), x, y);
  const launch = { grid: tilesOf(result, 128, 256), block: 256, sharedBytes: STAGES_BYTES };
  const name = `matmul${b.transposed ? 'Transposed' : ''}_${x.dtype}`;
  x.engine.launch(tensorCoresModule, name, launch, productOf(a, b, result));
  return result;
}
