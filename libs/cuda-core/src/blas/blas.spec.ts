import { bf16, type Context, f16, f32, f64, i32, openCuda, scalarTypes } from '..';
import { nativeDriver } from '../driver';
import { thrownBy } from '../native/testing/prerequisites';
import { simulatedDriver } from '../sim';
import { type Blas, getBlas } from '.';

let ctx: Context;
let blas: Blas;

beforeAll(() => {
  const driver = process.env.WARPLINE_TEST_BACKEND === 'cuda' ? nativeDriver() : simulatedDriver();
  ctx = openCuda({ driver }).device(0).primaryContext();
  blas = getBlas(ctx);
});
afterAll(() => ctx[Symbol.asyncDispose]());

const CODECS = { f16, bf16 };

/** Small integers, so that every product and sum is exact in `f32` in any order. */
function integers(length: number, seed: number): number[] {
  return Array.from({ length }, () => ((seed = (seed * 48271) % 2147483647) % 9) - 4);
}

function put(type: string, values: number[]): any {
  const memory = ctx.alloc(scalarTypes[type], values.length);
  const encode = CODECS[type]?.encode ?? Number;
  memory.uploadSync(scalarTypes[type].HostArray.from(values, (value) => encode(value)));
  return memory;
}

async function get(memory): Promise<number[]> {
  const decode = CODECS[memory.type.name]?.decode ?? Number;
  // Adding zero turns -0 into 0.
  return Array.from(await memory.download(), (value) => decode(value) + 0);
}

/** The product by its definition, with each matrix's place worked out element by element. */
function reference(options, a: number[], b: number[], c: number[]): number[] {
  const { m, n, k, batches = 1, alpha = 1, beta = 0, layout } = options;
  const indexer = (name: string, rows: number, columns: number) => {
    const byRows = (layout === 'column-major') === Boolean(options[`transpose${name}`]);
    const leading = options[`ld${name.toLowerCase()}`] ?? (byRows ? columns : rows);
    const stride = options[`stride${name}`] ?? leading * (byRows ? rows : columns);
    return (batch, row, column) =>
      batch * stride + (byRows ? row * leading + column : column * leading + row);
  };
  const [inA, inB, inC] = [indexer('A', m, k), indexer('B', k, n), indexer('C', m, n)];
  const result = [...c];
  for (let batch = 0; batch < batches; batch++) {
    for (let i = 0; i < m; i++) {
      for (let j = 0; j < n; j++) {
        let sum = 0;
        for (let p = 0; p < k; p++) sum += a[inA(batch, i, p)] * b[inB(batch, p, j)];
        result[inC(batch, i, j)] = alpha * sum + beta * c[inC(batch, i, j)] + 0;
      }
    }
  }
  return result;
}

async function expectProduct(options, type = 'f32', resultType = type, length?: number) {
  const { m, n, k, batches = 1 } = options;
  const [a, b, c] = [m * k, k * n, m * n].map((size, i) =>
    integers(length ?? size * batches, i + 11),
  );
  using onA = put(type, a),
    onB = put(type, b),
    onC = put(resultType, c);
  blas['batches' in options ? 'gemmBatched' : 'gemm']({ ...options, a: onA, b: onB, c: onC });
  const codec = CODECS[resultType];
  const round = (value: number) => (codec ? codec.decode(codec.encode(value)) : value);
  expect(await get(onC)).toEqual(reference(options, a, b, c).map(round));
}

describe('a product', () => {
  it('is row-major by default, and ignores what c held', async () => {
    using a = put('f32', [1, 2, 3, 4, 5, 6]),
      b = put('f32', [7, 8, 9, 10, 11, 12]);
    using c = put('f32', [NaN, NaN, NaN, NaN]);
    blas.gemm({ m: 2, n: 2, k: 3, a, b, c });
    expect(await get(c)).toEqual([58, 64, 139, 154]);
  });

  it.each([
    ['f32', 'f32'],
    ['f64', 'f64'],
    ['f16', 'f16'],
    ['f16', 'f32'],
    ['bf16', 'bf16'],
    ['bf16', 'f32'],
  ])('of %s into %s matches the reference, alone and in a batch', async (type, resultType) => {
    await expectProduct({ m: 33, n: 17, k: 65, alpha: 2, beta: -1 }, type, resultType);
    await expectProduct({ m: 8, n: 16, k: 24, batches: 3, alpha: 0.5 }, type, resultType);
  });

  it.each(['row-major', 'column-major'])('takes every transposition when %s', async (layout) => {
    for (const transposeA of [false, true]) {
      for (const transposeB of [false, true]) {
        const shape = { m: 3, n: 5, k: 7, layout, transposeA, transposeB };
        await expectProduct(shape);
        await expectProduct({ ...shape, batches: 2, lda: 9, ldb: 8, ldc: 6 }, 'f32', 'f32', 130);
      }
    }
  });

  it('shares one factor over a batch, and writes heads side by side', async () => {
    const heads = { batches: 3, strideA: 4, lda: 12, strideB: 0, ldb: 5, strideC: 5, ldc: 15 };
    await expectProduct({ m: 2, n: 5, k: 4, ...heads }, 'f32', 'f32', 40);
  });

  it('keeps all the precision of f32 unless asked not to', async () => {
    const size = 64;
    const identity = Array.from({ length: size * size }, (_, i) => Number(i % (size + 1) === 0));
    const values = identity.map(() => 1 + 2 ** -20);
    using a = put('f32', values),
      b = put('f32', identity),
      c = ctx.alloc(f32, size * size);
    blas.gemm({ m: size, n: size, k: size, a, b, c });
    expect(await get(c)).toEqual(values);
    await expectProduct({ m: size, n: size, k: size, tf32: true });
  });

  it.each([{ m: 0 }, { n: 0 }, { k: 0, beta: 3 }, { k: 0 }, { batches: 0 }])(
    'may have %j',
    (empty) => expectProduct({ m: 2, n: 3, k: 4, ...empty }),
  );
});

describe('a queued product', () => {
  const square = { m: 2, n: 2, k: 2 };

  it('waits for an upload that is not awaited, and outlives its factors', async () => {
    using stream = ctx.createStream();
    using c = ctx.alloc(f32, 4);
    const a = ctx.alloc(f32, 2 ** 22);
    const uploaded = a.upload(new Float32Array(a.length).fill(3), { stream });
    blas.gemm({ ...square, a: a.slice(a.length - 4), b: a.slice(0, 4), c, stream });
    a.dispose();
    expect(await get(c)).toEqual([18, 18, 18, 18]);
    await uploaded;
  });

  it('is captured, not run, and its graph keeps its memory', async () => {
    using stream = ctx.createStream();
    using c = put('f32', [0, 0, 0, 0]);
    const a = put('f32', [1, 2, 3, 4]);
    using graph = stream.capture(() => blas.gemm({ ...square, a, b: a, c, beta: 1, stream }));
    a.dispose();
    expect(await get(c)).toEqual([0, 0, 0, 0]);
    expect(a.inUse).toBe(true);
    graph.replay();
    graph.replay();
    expect(await get(c)).toEqual([14, 20, 30, 44]);
  });
});

describe('a refusal', () => {
  const memory = (length: number, type: any = f32): any => ctx.alloc(type, length);

  it.each<[string, (good) => object, string]>([
    ['a has 7 elements, but its shape, 2 x 4, takes 8', () => ({ a: memory(7) }), 'OUT_OF_BOUNDS'],
    ['b has 13 elements', () => ({ b: memory(13) }), 'OUT_OF_BOUNDS'],
    ['c has 6 elements, but its shape, 2 x 3, takes 7', () => ({ ldc: 4 }), 'OUT_OF_BOUNDS'],
    ['2 x 2 x 4, takes 16', () => ({ batches: 2 }), 'OUT_OF_BOUNDS'],
    ['m is 4294967298', () => ({ m: 2 ** 32 + 2 }), 'OUT_OF_BOUNDS'],
    ['k must be a whole number', () => ({ k: undefined }), 'INVALID_ARGUMENT'],
    ['lda must be at least 4', () => ({ lda: 3 }), 'INVALID_ARGUMENT'],
    ['strideA must be', () => ({ strideA: -8 }), 'INVALID_ARGUMENT'],
    [
      'strideC must be',
      () => ({ batches: 2, strideA: 0, strideB: 0, strideC: 0 }),
      'INVALID_ARGUMENT',
    ],
    ['c must not overlap b', ({ b }) => ({ c: b.slice(6) }), 'INVALID_ARGUMENT'],
    ['a must be device memory', () => ({ a: new Float32Array(8) }), 'INVALID_ARGUMENT'],
    ['type of a must be one of', () => ({ a: memory(8, i32) }), 'INVALID_ARGUMENT'],
    ['type of b must be f32', () => ({ b: memory(12, f16) }), 'INVALID_ARGUMENT'],
    ['type of c must be f32', () => ({ c: memory(6, f64) }), 'INVALID_ARGUMENT'],
    ['alpha must be a number', () => ({ alpha: '2' }), 'INVALID_ARGUMENT'],
    ['The layout must be', () => ({ layout: 'rows' }), 'INVALID_ARGUMENT'],
    ['has been disposed', ({ a }) => (a.dispose(), {}), 'DISPOSED'],
  ])('says "%s"', (message, spoil, code) => {
    const good = { m: 2, n: 3, k: 4, batches: 1, a: memory(8), b: memory(12), c: memory(6) };
    const error = thrownBy(() => blas.gemmBatched({ ...good, ...spoil(good) }));
    expect(error).toMatchObject({ code, message: expect.stringContaining(message) });
  });

  it("covers another context's memory and streams", async () => {
    await using other = ctx.device.createContext();
    const good = { m: 1, n: 1, k: 1, a: memory(1), b: memory(1), c: memory(1) };
    expect(thrownBy(() => blas.gemm({ ...good, b: other.alloc(f32, 1) })).code).toBe(
      'UNREACHABLE_MEMORY',
    );
    expect(() => blas.gemm({ ...good, stream: other.stream })).toThrow('but the stream to');
  });
});

describe('the handle', () => {
  it('is one per context, and ends with it', async () => {
    const other = ctx.device.primaryContext();
    const second = getBlas(other);
    expect(getBlas(ctx)).toBe(blas);
    expect(second.handle).not.toBe(blas.handle);
    expect(second.version).toBeGreaterThanOrEqual(120000);
    await other[Symbol.asyncDispose]();
    expect(thrownBy(() => second.handle).code).toBe('DISPOSED');
    expect(thrownBy(() => getBlas(other)).code).toBe('DISPOSED');
    await expectProduct({ m: 2, n: 2, k: 2 });
  });

  it.each(['cublasCreate', 'cublasGetVersion', 'cublasSetMathMode'] as const)(
    'leaks nothing when %s fails, on the simulator',
    async (call) => {
      const driver = simulatedDriver();
      const [functions, atStart] = [driver.blas(), driver.live()];
      const context = openCuda({ driver }).device(0).primaryContext();
      const before = driver.live();
      jest.spyOn(functions, call).mockReturnValueOnce(3);
      expect(thrownBy(() => getBlas(context))).toMatchObject({
        code: 'OUT_OF_MEMORY',
        call,
        resultName: 'CUBLAS_STATUS_ALLOC_FAILED',
      });
      expect(driver.live()).toEqual(before);
      getBlas(context);
      expect(driver.live()).not.toEqual(before);
      await context[Symbol.asyncDispose]();
      expect(driver.live()).toEqual(atStart);
    },
  );
});

it('gives each graph one workspace of its own, which goes with it', async () => {
  const driver = simulatedDriver();
  await using ctx = openCuda({ driver }).device(0).primaryContext();
  const blas = getBlas(ctx);
  const [a, b, c] = [1, 2, 3].map(() => ctx.zeros(f32, 1));
  const given = new Set();
  driver.onCall(({ name, args }) => name === 'cublasSetWorkspace' && given.add(args[1]));
  const twice = () => [1, 2].forEach(() => blas.gemm({ m: 1, n: 1, k: 1, a, b, c }));
  const { free } = ctx.memoryInfo();
  const graphs = [ctx.stream.capture(twice), ctx.stream.capture(twice)];
  expect([given.size, free - ctx.memoryInfo().free]).toEqual([2, 2 * 2 ** 25]);
  graphs.forEach((graph) => graph.dispose());
  expect(ctx.memoryInfo().free).toBe(free);
});
