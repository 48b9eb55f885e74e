import { onGpu, useArrays } from './testing/rig';

const { np, it } = useArrays();
const read = (...results) => Promise.all(results.map((x) => x.toArray()));

it('multiplies on tensor cores, whatever the layout and the edges', async () => {
  const random = np.random(1);
  const sizes = onGpu
    ? [
        [3, 300, 520, 264],
        [2, 129, 77, 259],
      ]
    : [
        [1, 18, 72, 24],
        [2, 3, 5, 9],
      ];
  for (const [dtype, [batches, m, k, n]] of [
    ['float16', sizes[0]],
    ['bfloat16', sizes[1]],
    ['bfloat16', sizes[0]],
  ] as const) {
    // Small integers, whose sums are exact.
    const draw = (...shape) =>
      random.integers(shape, { low: -2, high: 3 }).astype(dtype).evaluate();
    const a = draw(batches, m, k);
    for (const b of [draw(batches, k, n), draw(n, k).T]) {
      const exact = a
        .expandDims({ axis: 3 })
        .mul(b.expandDims({ axis: -3 }))
        .sum({ axis: 2 });
      expect(await a.matmul(b, { cublas: false }).equal(exact).all().item()).toBe(true);
    }
  }
});

it('finds the top of long rows with many ties, as a stable sort would', async () => {
  const x = np
    .random(2)
    .integers([2, onGpu ? 1_000_003 : 4999], { high: 700, dtype: 'int16' })
    .evaluate();
  const rows = (await x.toArray()) as number[][];
  const wanted = rows.map((row) => [...row.keys()].sort((a, b) => row[b] - row[a]).slice(0, 9));
  expect(await x.topk(9).indices.toArray()).toEqual(wanted);
});

it('reaches positions beyond 2^32 in a view', async () => {
  const far = np
    .arange(2 ** 40)
    .reshape([2 ** 20, -1])
    .T.slice([-2], [-2]);
  const last = 2 ** 40 - 1;
  expect(await far.toArray()).toEqual([
    [last - 2 ** 20 - 1, last - 1],
    [last - 2 ** 20, last],
  ]);
});

const large = onGpu ? it : (title: string) => test.skip(`${title} (needs a GPU)`, () => undefined);

large('sorts, scans and counts millions of elements', async () => {
  for (const dtype of ['float32', 'float64'] as const) {
    const x = np.random(3).normal(3_000_001, { dtype }).evaluate();
    const sorted = (await x.data()).sort();
    expect(
      Buffer.compare(Buffer.from((await x.sort().data()).buffer), Buffer.from(sorted.buffer)),
    ).toBe(0);
    expect(await x.take(x.argsort()).equal(x.sort()).all().item()).toBe(true);
  }
  const counts = np.arange(20_000_001);
  expect(
    await counts
      .cumulativeSum()
      .equal(counts.mul(counts.add(1)).floorDivide(2))
      .all()
      .item(),
  ).toBe(true);
  expect(await counts.slice([1]).remainder(4).bincount(4).toArray()).toEqual(
    Array(4).fill(5_000_000),
  );
});

large('works on more than 2^31 elements', async () => {
  const length = 2 ** 31 + 2 ** 20;
  const x = np.arange(length).remainder(251).astype('uint8').withSlice([-3], 255);
  const rest = length % 251;
  const sum =
    ((length - rest) / 251) * 31375 + (rest * (rest - 1)) / 2 + 255 - ((length - 3) % 251);
  const turned = x.reshape([-1, 1024]).T.copy().evaluate();
  expect(
    await read(
      x.sum(),
      x.argmax(),
      x.take([length - 3]),
      turned.slice(1021, -1),
      x.topk(1).indices,
      turned.sum({ axis: 1 }).sum(),
    ),
  ).toEqual([sum, length - 3, [255], 255, [length - 3], sum]);
});
