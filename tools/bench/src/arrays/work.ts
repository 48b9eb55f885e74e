import type { Arrays, NDArray } from '@warpline/array';
import type { Encoder } from '@warpline/search';

/** What both sides work on: two [16384, 4096] arrays of normal floats, and a model of MiniLM's shape. */
export interface Inputs {
  np: Arrays;
  a: NDArray;
  b: NDArray;
  encoder: () => Promise<Encoder>;
}

/** What is timed. It has `dispose` if it holds more than arrays. */
type Call = (() => NDArray) & { dispose?(): void };

/** One row of the table. `peers/arrays.py` has the peers' side under the same name. */
export interface Work {
  title: string;
  /** Warpline's time may be at most this many times each peer's. */
  bounds: Record<string, number>;
  /** Makes what is not timed, and gives what is. */
  prepare(inputs: Inputs): Promise<Call> | Call;
  /** Calls in one timing. Defaults to 20. */
  calls?: number;
  /** Whether each call's result is read before the next, as that of a query is. */
  waits?: boolean;
  /** How far results may be from a peer's, as a share of their size. Defaults to 1e-4. */
  tolerance?: number;
}

export const chain = (a: NDArray, b: NDArray): NDArray =>
  a.mul(b).add(0.5).tanh().mul(a).sub(b.negative().mul(b).exp());

const both = (bound: number) => ({ PyTorch: bound, CuPy: bound });
const integers = (x: NDArray, below: number) =>
  x.abs().mul(1e6).astype('int32').remainder(below).evaluate();

function product(dtype: 'float16' | 'bfloat16' | 'float32', cublas: boolean): Work['prepare'] {
  return ({ a, b }) => {
    const [left, right] = [a, b].map((x) => x.slice([0, x.shape[1]]).astype(dtype).evaluate());
    return () => left.matmul(right, { cublas });
  };
}

function embedding(texts: number, length: number, captured: boolean): Work['prepare'] {
  return async ({ np, a, encoder }) => {
    const [model, tokens] = [await encoder(), integers(a.slice([0, texts], [0, length]), 30522)];
    const encode = (x: NDArray) => model.encode(x);
    if (!captured) return () => encode(tokens);
    const graph = np.capture(encode, tokens);
    return Object.assign(() => graph(tokens), { dispose: graph.dispose });
  };
}

const BATCH = { bounds: { transformers: 1 / 0.7 }, calls: 10, tolerance: 2e-2 };

export const WORK: Record<string, Work> = {
  chain: {
    title: 'tanh(a*b + 0.5)*a - exp(-b*b), 64M floats',
    bounds: { PyTorch: 1 / 6, 'torch.compile': 1.05, CuPy: 1 },
    prepare:
      ({ a, b }) =>
      () =>
        chain(a, b),
  },
  small: {
    title: 'Add 1,000 floats',
    bounds: both(1),
    calls: 5000,
    prepare({ a, b }) {
      const [x, y] = [a, b].map((whole) => whole.slice(0, [0, 1000]));
      return () => x.add(y);
    },
  },
  sum: {
    title: 'Sum of 64M floats',
    bounds: both(1.1),
    prepare:
      ({ a }) =>
      () =>
        a.sum(),
  },
  rows: {
    title: 'Sums of rows',
    bounds: both(1.1),
    prepare:
      ({ a }) =>
      () =>
        a.sum({ axis: 1 }),
  },
  columns: {
    title: 'Sums of columns',
    bounds: both(1.1),
    prepare:
      ({ a }) =>
      () =>
        a.sum({ axis: 0 }),
  },
  softmax: {
    title: 'Softmax of rows',
    bounds: both(1.1),
    prepare:
      ({ a }) =>
      () =>
        a.softmax(),
  },
  cumulative: {
    title: 'Cumulative sum of 64M floats',
    bounds: both(1.1),
    prepare({ a }) {
      const flat = a.reshape(-1);
      return () => flat.cumulativeSum();
    },
  },
  matmul: {
    title: 'matmul of 4096², bfloat16',
    bounds: { PyTorch: 1.1 },
    tolerance: 1e-2,
    prepare: product('bfloat16', true),
  },
  matmul32: {
    title: 'matmul of 4096², float32',
    bounds: both(1.1),
    calls: 5,
    prepare: product('float32', true),
  },
  transpose: {
    title: 'Transpose',
    bounds: both(1 / 1.5),
    prepare:
      ({ a }) =>
      () =>
        a.T.copy(),
  },
  bincount: {
    title: 'Histogram of 64M integers in 256 bins',
    bounds: both(1 / 1.5),
    tolerance: 0,
    prepare({ a }) {
      const values = integers(a, 256);
      return () => values.bincount(256);
    },
  },
  topk: {
    title: 'Top 10 of each of 64 rows of 1M',
    bounds: { PyTorch: 1 / 1.5 },
    tolerance: 0,
    prepare({ a }) {
      const rows = a.reshape([64, -1]);
      return () => {
        const { values, indices } = rows.topk(10);
        indices.dispose();
        return values;
      };
    },
  },
  sort: {
    title: 'Sort 64M floats',
    bounds: both(2),
    calls: 5,
    tolerance: 0,
    prepare:
      ({ a }) =>
      () =>
        a.reshape(-1).sort(),
  },
  tensorCores: {
    title: 'matmul of 4096², float16, without cuBLAS',
    bounds: both(2),
    tolerance: 2e-3,
    prepare: product('float16', false),
  },
  query: {
    title: 'MiniLM in float16, one query of 16 tokens, as a graph',
    bounds: { transformers: 1 / 4 },
    waits: true,
    tolerance: 2e-2,
    prepare: embedding(1, 16, true),
  },
  batch: {
    title: 'MiniLM in float16, 256 texts of 128 tokens',
    ...BATCH,
    prepare: embedding(256, 128, false),
  },
  batchGraph: {
    title: 'MiniLM in float16, 256 texts, as a graph',
    ...BATCH,
    prepare: embedding(256, 128, true),
  },
};
