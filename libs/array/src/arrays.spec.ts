import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { ModelCache, openModel } from '@warpline/model-cache';
import { useArrays } from './testing/rig';

const { np, ctx, it } = useArrays();
const folder = mkdtempSync(join(tmpdir(), 'warpline-array-'));
afterAll(() => rmSync(folder, { recursive: true }));

describe('in and out', () => {
  it('keeps the values and dtypes of typed arrays and lists', async () => {
    const lists = [
      [[1.5], [-2]],
      [true, false],
      [2n ** 63n - 1n, -3],
      [Uint8Array.of(1), Uint8Array.of(2)],
      [[], []],
      4,
    ];
    const made = await Promise.all(lists.map((list) => np.from(list)));
    expect(made.map((x) => inspect(x))).toEqual(
      [
        'float32>[2, 1]',
        'bool>[2]',
        'int64>[2]',
        'uint8>[2, 1]',
        'float32>[2, 0]',
        'float32>[]',
      ].map((x) => `NDArray<${x}`),
    );
    expect(await Promise.all(made.map((x) => x.toArray()))).toEqual(lists.with(3, [[1], [2]]));
    const long = Array.from({ length: 1025 }, (_, i) => i);
    expect(await np.asarray(long).toArray()).toEqual(long);
    const halves = await np.from(Float64Array.of(9, 1.01, 257, NaN).subarray(1), [3, 1], {
      dtype: 'bfloat16',
    });
    expect([...(await halves.data())]).toEqual([1.0078125, 256, NaN]);
  });

  it('writes .npy files as the format says, and reads them back', async () => {
    const path = join(folder, 'saved.npy');
    await np.arange(6).reshape([2, 3]).astype('int16').T.save(path);
    const file = readFileSync(path);
    expect(file.toString('latin1', 0, 128)).toBe(
      `\x93NUMPY\x01\0\x76\0${"{'descr': '<i2', 'fortran_order': False, 'shape': (3, 2,), }".padEnd(117)}\n`,
    );
    expect(await (await np.load(path)).toArray()).toEqual([
      [0, 3],
      [1, 4],
      [2, 5],
    ]);

    await expect(np.ones(1).take(np.arange(2)).save(path)).rejects.toThrow('out of range');
    expect([readFileSync(path), readdirSync(folder)]).toEqual([file, ['saved.npy']]);
    const text = file.toString('latin1');
    for (const [damaged, problem] of [
      [text.slice(0, -1), 'has 139 bytes, but its shape needs 140'],
      [text.slice(0, 50), 'cut short'],
      [text.replace('<i2', '|O '), 'unsupported dtype "O"'],
      [text.replace('(3, 2,)', '(-3, 2)'), 'damaged header'],
      ['PK\x03\x04', '.npz archive'],
      ['', 'is not a .npy file'],
    ]) {
      writeFileSync(path, damaged, 'latin1');
      await expect(np.load(path)).rejects.toMatchObject({
        code: 'INVALID_NPY',
        message: expect.stringContaining(problem),
      });
    }
  });

  it("uses a model's tensor where it lies in the cache", async () => {
    const header = Buffer.from(
      '{"w":{"dtype":"BF16","shape":[2,1],"data_offsets":[0,4]}}'.padEnd(64),
    );
    const values = Buffer.from(Uint16Array.of(0x3f80, 0xc000).buffer);
    await using model = await openModel(
      Buffer.concat([Buffer.from(BigUint64Array.of(64n).buffer), header, values]),
    );
    await using cache = new ModelCache(model, ctx);
    await cache.load('w');
    const w = np.tensor(cache, model.tensor('w'));
    expect(w.memory({ constant: true }).address).toBe(cache.get('w').address);
    expect([w.dtype, await w.toArray()]).toEqual(['bfloat16', [[1], [-2]]]);
    expect(() => np.tensor(cache, { ...model.tensor('w'), dtype: 'Q4_K' })).toThrow('w is Q4_K');
  });
});

it('takes the indices that `data` gave', async () => {
  const x = np.asarray([3, 1, 2]);
  expect(await x.take(await x.argsort().data()).toArray()).toEqual([1, 2, 3]);
});

it('bins values whose range is wider than their dtype holds', async () => {
  const { counts } = await np.asarray([-3e38, 1e38, 1.1e38, 3e38]).histogram({ bins: 8 });
  expect(await counts.toArray()).toEqual([1, 0, 0, 0, 0, 2, 0, 1]);
});

it('agrees with NumPy where scalars and edges are unusual', async () => {
  const bytes = np.asarray([0, 7, 255], { dtype: 'uint8' });
  const results = [
    np.asarray([1n, 2.5]),
    bytes.searchsorted(300),
    bytes.searchsorted(-1),
    np.linspace(-1.5, 1.5, 4, { dtype: 'int32' }),
    (await np.asarray([1, 2, 3]).histogram({ bins: [1, 2, 2, 3] })).counts,
    ...[np.asarray([-1])].map(np.abs),
  ];
  expect(await Promise.all(results.map((x) => x.toArray()))).toEqual([
    [1, 2.5],
    3,
    0,
    [-2, -1, 0, 1],
    [1, 0, 2],
    [1],
  ]);
});

it('keeps a scope open for the promises in its result', async () => {
  let temporary;
  const [found] = await Promise.all(
    np.scope(() => [(temporary = np.asarray([2, 1, 2])).nonzero()]),
  );
  expect(await found[0].toArray()).toEqual([0, 1, 2]);
  expect(() => temporary.abs()).toThrow('disposed');
});

describe('mistakes', () => {
  it('throw at their own line, and name the shapes', () => {
    const [x, y]: any[] = [np.ones([2, 3]), np.ones([4, 2], { dtype: 'uint8' })];
    const mistakes: [() => unknown, string][] = [
      [() => x.add(y), '[2, 3] and [4, 2]'],
      [() => x.matmul(y), '[2, 3] and [4, 2]'],
      [() => np.concat([x, y]), '[2, 3] and [4, 2]'],
      [() => np.stack([x, y]), '[2, 3] and [4, 2]'],
      [() => x.reshape([4, -1]), '[2, 3] cannot become [4, -1]'],
      [() => x.broadcastTo([3]), '[2, 3] does not broadcast to [3]'],
      [() => x.bitwiseAnd(y), 'NDArray<float32>[2, 3] and NDArray<uint8>[4, 2]'],
      [() => x.take(x), 'must be integers'],
      [() => x.where(1, 2), 'must be of bool'],
      [() => y.withSlice([0], 0.5), 'without loss'],
      [() => y.add(256), '256 does not fit in uint8'],
      [() => x.add('1'), 'must be a number'],
      [() => x.add([1, 2, 3]), 'must be a number'],
      [() => x.slice(2), 'Index 2 is out of range'],
      [() => x.take([0, -3]), 'Index -3 is out of range'],
      [() => x.sum(1), 'options'],
      [() => x.sum([1]), 'option'],
      [() => x.sum({ keepDims: true }), 'keepdims'],
      [() => x.sum({ axis: 2 }), 'from -2 to 1'],
      [() => x.reshape(-1, 1), 'takes at most 2'],
      [() => x.round(1), 'takes at most 1'],
      [() => x.topk(4), 'no top 4'],
      [() => x.astype('f32'), 'float32'],
      [() => np.exp([1] as never), 'must be an NDArray'],
      [() => np.add(1, 2), 'At least one operand'],
      [() => np.asarray([[1], [2, 3]]), 'uneven'],
      [() => np.zeros(-1), 'at least 0'],
      [() => np.zeros(Array(9).fill(1)), 'at most 8 axes'],
    ];
    for (const [mistake, message] of mistakes) expect(mistake).toThrow(message);
  });

  it('in an index on the device spoil every result that depends on it, and no other', async () => {
    const x = np.arange(5).evaluate();
    const wild = np.asarray([1n, 2n ** 40n]);
    const taken = x.take(wild);
    const bad = [taken, taken.slice(0), taken.sort().add(1), x.scatter(wild, 0), wild.bincount(3)];
    const good = x.take(wild.slice([0, 1])).evaluate();
    for (const result of [...bad, taken]) {
      await expect(result.data()).rejects.toMatchObject({ code: 'OUT_OF_BOUNDS', value: 2 ** 40 });
    }
    expect([await good.toArray(), await x.sum().item()]).toEqual([[1], 10]);
    await expect(x.take(np.asarray([2n ** 64n - 1n], { dtype: 'uint64' })).data()).rejects.toThrow(
      'out of range',
    );
  });
});

describe('random numbers', () => {
  it("are Philox's, and follow from the seed", async () => {
    // Random123's known answer for a zero counter and key.
    const bits = np.random(0).integers([], { high: 2n ** 64n, dtype: 'uint64' });
    expect(await bits.item()).toBe(0xe169c58d6627e8d5n);
    const [one, other] = [np.random(5), np.random(5)];
    const parts = np.concat([one.uniform(3), one.uniform(4)]);
    expect(await parts.toArray()).toEqual(await other.uniform(7).toArray());
    expect(await np.random(6).uniform(7).equal(parts).any().item()).toBe(false);
  });

  it('have the right ranges and moments', async () => {
    const random = np.random(7);
    const moments = (x) => np.stack([x.evaluate().mean(), x.std()]).toArray();
    expect(await moments(random.normal(3000, { mean: 3, std: 0.5 }))).toEqual([
      expect.closeTo(3, 1),
      expect.closeTo(0.5, 1),
    ]);
    expect(await moments(random.uniform(3000, { low: -1 }))).toEqual([
      expect.closeTo(0, 1),
      expect.closeTo(0.577, 1),
    ]);
    expect(await random.uniform(3000, { dtype: 'bfloat16' }).max().item()).toBe(255 / 256);
    const counts = random.integers(3000, { low: -1, high: 2, dtype: 'int8' }).add(1).bincount(3);
    expect(await counts.sub(1000).abs().max().item()).toBeLessThan(100);
  });
});
