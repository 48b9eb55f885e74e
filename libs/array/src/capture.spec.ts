import { useArrays } from './testing/rig';

const { np, it } = useArrays();

it('replays a function as one graph, on new arguments, and keeps earlier results', async () => {
  // Still pending when it is captured.
  const weights = np.arange(6).reshape([3, 2]).astype('float32');
  using step = np.capture(
    (x, shift) => {
      const y = x.matmul(weights).add(shift);
      return { sorted: y.sort({ descending: true }), total: y.sum() };
    },
    np.ones([1, 3]),
    np.zeros([]),
  );
  const before = np.stats;
  const results = [
    step(np.ones([1, 3]), np.full([], 1)),
    step(np.full([1, 3], 2), np.full([], -1)),
  ];
  expect(await Promise.all(results.flatMap((r) => [r.sorted.toArray(), r.total.item()]))).toEqual([
    [[10, 7]],
    17,
    [[17, 11]],
    28,
  ]);
  // Each call copies two arguments in and two results out.
  expect(np.stats.launches - before.launches).toBe(2 * 5);
  expect(await weights.sum().item()).toBe(15);
});

it('reports a bad index for that replay alone', async () => {
  const table = np.arange(10, 14).evaluate();
  using lookUp = np.capture((at) => table.take(at), np.arange(2));
  const [bad, good] = [lookUp(np.arange(3, 5)), lookUp(np.arange(2, 4))];
  expect(await good.toArray()).toEqual([12, 13]);
  await expect(bad.data()).rejects.toThrow('Index 4 is out of range for an axis of size 4');
});

it('refuses other shapes, use after disposal, and functions that a graph cannot hold', async () => {
  const x = np.ones(2);
  const twice = np.capture((y) => [y.add(y)], x);
  expect(() => twice(np.ones(3))).toThrow('NDArray<float32>[2], and cannot be NDArray<float32>[3]');
  twice.dispose();
  expect(() => twice(x)).toThrow('disposed');
  expect(() => np.capture(() => np.random(1).normal(2))).toThrow('repeat its random numbers');
  expect(() => np.capture((async () => x) as never)).toThrow('synchronous');
  expect(() => np.capture((() => 1) as never)).toThrow('must be an array');
  expect(await x.add(1).toArray()).toEqual([2, 2]);
});

it('takes the lists of indices and the constants in a function into its graph', async () => {
  using pick = np.capture((x) => x.take([2, 0]).add(np.asarray([10, 20])), np.zeros(3));
  expect(await pick(np.arange(3).astype('float32')).toArray()).toEqual([12, 20]);
});
