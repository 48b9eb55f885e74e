import fc from 'fast-check';
import { simulate } from '../testing/abi';

const [F32, F16, BF16, COMPUTE_32F] = [0, 2, 14, 68];
const factor = (value: number) => Float32Array.of(value);

function setUp() {
  const abi = simulate();
  const [blas, out] = [abi.driver.blas(), new BigUint64Array(1)];
  expect(blas.cublasCreate(out)).toBe(0);
  const handle = Number(out[0]);
  blas.cublasSetStream(handle, abi.stream);
  /** `c = a * b`, for a row and a column of `depth` elements. */
  const dot = (a: bigint, b: bigint, c: bigint, depth: number, from = F32, to = F32) =>
    // prettier-ignore
    blas.cublasGemmEx(handle, 0, 0, 1, 1, depth, factor(1), a, from, 1, b, from, depth, factor(0), c, to, 1, COMPUTE_32F, -1);
  return { abi, blas, handle, dot };
}

test('strided batches with any transposition and padding match a plain loop', () => {
  const { abi, blas, handle } = setUp();
  const [size, bit, STRIDE] = [fc.integer({ min: 1, max: 5 }), fc.nat(1), 40];
  const values = fc.array(fc.integer({ min: -9, max: 9 }), { minLength: 80, maxLength: 80 });
  const shapes = fc.record({ m: size, n: size, k: size, opA: bit, opB: bit, pad: bit });
  const property = fc.property(shapes, values, values, values, (shape, a, b, c) => {
    const { m, n, k, opA, opB, pad } = shape;
    const [lda, ldb, ldc] = [opA ? k : m, opB ? n : k, m].map((rows) => rows + pad);
    const [A, B, C] = [a, b, c].map((matrix) => abi.upload(Float32Array.from(matrix)));
    // prettier-ignore
    const status = blas.cublasGemmStridedBatchedEx(handle, opA, opB, m, n, k, factor(2), A, F32, lda, STRIDE, B, F32, ldb, STRIDE, factor(3), C, F32, ldc, STRIDE, 2, COMPUTE_32F, -1);
    const expected = c.map((old, index) => {
      const base = index - (index % STRIDE);
      const [i, j] = [(index - base) % ldc, Math.floor((index - base) / ldc)];
      if (i >= m || j >= n) return old;
      let sum = 0;
      for (let p = 0; p < k; p++) {
        sum +=
          a[base + (opA ? i * lda + p : p * lda + i)] * b[base + (opB ? p * ldb + j : j * ldb + p)];
      }
      return 2 * sum + 3 * old;
    });
    const actual = new Float32Array(Uint32Array.from(abi.read(C, 80)).buffer);
    expect([status, ...actual]).toEqual([0, ...expected]);
  });
  fc.assert(property, { seed: 1, numRuns: 40 });
});

test.each([
  ['f16', F16, F16, [0x3e00, 0x4000], 0xffff4640],
  ['bf16', BF16, BF16, [0x3fc0, 0x4000], 0xffff40c8],
  ['f16 into f32', F16, F32, [0x3e00, 0x4000], 0x40c80000],
])('1.5² + 2² is 6.25 in %s, whatever was in C', (_, from, to, bits, expected) => {
  const { abi, dot } = setUp();
  const [a, c] = [abi.upload(Uint16Array.from(bits)), abi.upload(Int32Array.of(-1))];
  expect([dot(a, a, c, 2, from, to), ...abi.read(c)]).toEqual([0, expected]);
});

test('a product runs in stream order, and can be captured', () => {
  const { abi, dot } = setUp();
  const [a, { address, words }] = [abi.alloc(4), abi.pinned(1)];
  const exec = abi.get(
    'cuGraphInstantiate',
    abi.capture(() => dot(a, a, address, 1)),
    0,
  );
  abi.ok('cuMemcpyHtoDAsync', a, factor(3), 4, abi.stream);
  abi.ok('cuGraphLaunch', exec, abi.stream);
  expect(words[0]).toBe(0);
  abi.ok('cuCtxSynchronize');
  expect(new Float32Array(words.buffer)[0]).toBe(9);
});

test('misuse gives the statuses of cuBLAS, and an overrun faults', () => {
  const { abi, blas, handle, dot } = setUp();
  const a = abi.alloc(4);
  expect([dot(a, a, a, -1), dot(a, a, a, 1, F32, F16), dot(a, a, a, 2)]).toEqual([7, 15, 0]);
  expect([abi.result('cuCtxSynchronize'), dot(a, a, a, 1)]).toEqual([700, 13]);
  expect([blas.cublasDestroy(handle), blas.cublasDestroy(handle)]).toEqual([0, 1]);
});

test('empty products read no matrix', () => {
  const { abi, blas, handle } = setUp();
  const c = abi.upload(factor(2));
  const multiply = (m: number, k: number, into: bigint) =>
    // prettier-ignore
    blas.cublasGemmEx(handle, 0, 0, m, 1, k, factor(1), 0, F32, 1, 0, F32, 1, factor(2), into, F32, 1, COMPUTE_32F, -1);
  expect([multiply(0, 1, 0n), multiply(1, 0, c), ...abi.read(c)]).toEqual([0, 0, 0x40800000]);
});
