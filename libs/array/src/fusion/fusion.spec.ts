import { bf16, f16 } from '@warpline/cuda-core';
import fc from 'fast-check';
import type { NDArray } from '..';
import { onGpu, useArrays } from '../testing/rig';

const { np, it } = useArrays();
const { fround, abs, max, min, sqrt, floor } = Math;

/** The reference: nested lists, and what storing a value in each dtype does to it. */
type Plain = number | Plain[];
const ROUND = {
  float64: (x) => x,
  float32: fround,
  float16: (x) => f16.decode(f16.encode(fround(x))),
  bfloat16: (x) => bf16.decode(bf16.encode(fround(x))),
  int8: (x) => (x << 24) >> 24,
  uint16: (x) => x & 0xffff,
};

const depth = (x: Plain) => (Array.isArray(x) ? 1 + depth(x[0]) : 0);
function zip(f, a: any, b: any = 0): Plain {
  if (depth(a) !== depth(b)) return depth(a) < depth(b) ? zip(f, [a], b) : zip(f, a, [b]);
  if (!Array.isArray(a)) return f(a, b);
  return Array.from({ length: max(a.length, b.length) }, (_, i) =>
    zip(f, a[i % a.length], b[i % b.length]),
  );
}
const along = (x: any, axis: number, f) =>
  axis === 0 ? f(x) : x.map((part) => along(part, axis - 1, f));
const fold = (x, axis, f) => along(x, axis, (parts) => [parts.reduce((a, b) => zip(f, a, b))]);
const swap = (x) => x[0].map((_, j) => x.map((row) => row[j]));

type Step = [(x: NDArray, y: NDArray, axis: number) => NDArray, (x, y, axis: number) => Plain];
const keep = (axis) => ({ axis, keepdims: true });
const count = (x: NDArray, y: NDArray, axis: number) =>
  x.greater(y).sum(keep(axis)).astype(x.dtype);

/** Each is exact, or rounds once, so the three ways must agree to the bit. */
const STEPS: Record<string, Step> = {
  add: [(x, y) => x.add(y), (x, y) => zip((a, b) => a + b, x, y)],
  subtract: [(x, y) => x.sub(y), (x, y) => zip((a, b) => a - b, x, y)],
  multiply: [(x, y) => x.mul(y), (x, y) => zip((a, b) => a * b, x, y)],
  scale: [(x, _, axis) => x.mul(axis + 2), (x, _, axis) => zip((a) => a * (axis + 2), x)],
  root: [
    (x) => x.astype('float64').abs().sqrt().floor().astype(x.dtype),
    (x) => zip((a) => floor(sqrt(abs(a))), x),
  ],
  where: [(x, y) => x.less(y).where(y, 1), (x, y) => zip((a, b) => (a < b ? b : 1), x, y)],
  max: [(x, _, axis) => x.max(keep(axis)), (x, _, axis) => fold(x, axis, max)],
  centre: [
    (x, _, axis) => x.sub(x.min(keep(axis))),
    (x, _, axis) => zip((a, b) => a - b, x, fold(x, axis, min)),
  ],
  squeezed: [
    (x, y) => y.add(x.max({ axis: 0 })),
    (x, y) => zip((a, b) => a + b, y, fold(x, 0, max)),
  ],
  count: [
    count,
    (x, y, axis) =>
      fold(
        zip((a, b) => +(a > b), x, y),
        axis,
        (a, b) => a + b,
      ),
  ],
  flip: [
    (x, _, axis) => x.flip({ axis }),
    (x, _, axis) => along(x, axis, (parts) => parts.toReversed()),
  ],
  last: [
    (x, _, axis) => x.slice(...Array(axis).fill([]), [-1]),
    (x, _, axis) => along(x, axis, (parts) => parts.slice(-1)),
  ],
  swap: [(x) => x.permuteDims([1, 0, 2]), swap],
};

const programs = fc.record({
  dtype: fc.constantFrom(...(Object.keys(ROUND) as (keyof typeof ROUND)[])),
  side: fc.constantFrom(2, 3, 9),
  length: fc.constantFrom(1, 5, 8, 37),
  seed: fc.nat(),
  steps: fc.array(
    fc.tuple(fc.constantFrom(...Object.keys(STEPS)), fc.nat(2), fc.nat(9), fc.nat(2), fc.boolean()),
    { minLength: 4, maxLength: 12 },
  ),
});

it('gives the same results fused, unfused and in plain JavaScript, for random programs', () =>
  fc.assert(
    fc.asyncProperty(programs, ({ dtype, side, length, seed, steps }) =>
      np.scope(async () => {
        const shapes = [
          [side, side, length],
          [1, side, 1],
          [side, 1, length],
        ];
        const inputs = shapes.map((shape, i) =>
          np
            .random(seed + i)
            .uniform(shape, { low: -9, high: 9 })
            .astype('float16')
            .astype(dtype)
            .evaluate(),
        );
        const plain = (await Promise.all(inputs.map((x) => x.toArray()))) as Plain[];
        const [fused, unfused] = [[...inputs], [...inputs]];
        for (const [name, first, second, axis, evaluated] of steps) {
          const call = (f, values) =>
            f(values.at(-1 - first), values[second % values.length], axis);
          const result = call(STEPS[name][0], fused);
          fused.push(evaluated && first === 0 ? result.evaluate() : result);
          unfused.push(call(STEPS[name][0], unfused).evaluate());
          plain.push(zip(ROUND[dtype], call(STEPS[name][1], plain)));
        }
        for (const at of [-1, -2]) {
          // The greater of 0 and -0 may be either.
          const unsigned = (values) => zip((a) => a + 0, values);
          const wanted = unsigned(plain.at(at));
          expect(unsigned(await fused.at(at)?.toArray())).toEqual(wanted);
          expect(unsigned(await unfused.at(at)?.toArray())).toEqual(wanted);
        }
      }),
    ),
    { seed: 17, numRuns: onGpu ? 80 : 12 },
  ));

const chain = (a: NDArray, b: NDArray, shift: number) =>
  a.mul(b).add(shift).tanh().mul(a).sub(b.negative().mul(b).exp());

function launchesOf(x: NDArray): number {
  const before = np.stats.launches;
  x.evaluate();
  return np.stats.launches - before;
}

it('fuses chains, their views and the reductions that they feed into one kernel', async () => {
  const x = np.random(1).normal([6, 10]).evaluate();
  const centred = x.sub(x.mean(keep(1)));
  const results = [
    chain(x, x.slice(0), 0.5),
    chain(x, x, 0.5).T.slice([1]).exp().sum({ axis: 0 }).sqrt(),
    x.mul(2).softmax(),
    centred.div(centred.std(keep(1))),
  ];
  expect(results.map((result) => result.plan().length)).toEqual([1, 1, 1, 1]);
  expect(results.map(launchesOf)).toEqual([1, 1, 1, 1]);
  const twoWays = x.sub(x.max(keep(0))).sum({ axis: 1 });
  expect(twoWays.plan()).toEqual([
    '%0 = view float32\n%1 = max float32 %0',
    '%0 = view float32\n%1 = view float32\n%2 = subtract float32 %0 %1\n%3 = sum float32 %2',
  ]);
  expect([launchesOf(twoWays), twoWays.plan()]).toEqual([2, []]);
});

it('compiles nothing for a new shape, layout or scalar', async () => {
  const all = np.random(2).normal(20_001).evaluate();
  const views = [
    all.slice([0, 8]),
    all,
    all.slice([1, 601]).reshape([20, 30]).T,
    all.slice([0, 1440, 2]).reshape([2, 3, 4, 5, 6]).flip(),
  ];
  const modules = views.map((x, i) => {
    for (const y of [chain(x, x, i), x.sum(), x.sum({ axis: 0 }), x.softmax()]) y.evaluate();
    return np.stats.modules;
  });
  expect(new Set(modules).size).toBe(1);
});

it('computes erf, which NumPy lacks', async () => {
  const values = await np.asarray([0, 0.5, -2, Infinity], { dtype: 'float64' }).erf().data();
  expect([...values]).toEqual(
    [0, 0.5204998778130465, -0.9953222650189527, 1].map((x) => expect.closeTo(x, 15)),
  );
});

it('sums to the last place or so, and the same each time', async () => {
  const length = onGpu ? 2 ** 26 + 3 : 50_003;
  for (const [dtype, tenth, unit] of [
    ['float32', fround(0.1), 2 ** -23],
    ['float64', 0.1, 2 ** -52],
  ] as const) {
    const sum = Number(await np.full(length, 0.1, { dtype }).sum().item());
    expect(abs(sum / (length * tenth) - 1)).toBeLessThanOrEqual(unit);
  }
  const x = np.random(3).uniform(length).evaluate();
  expect(await x.sum().item()).toBe(await x.sum().item());
});

it('keeps every kernel within the limit on parameters', async () => {
  const rows = np.arange(200).reshape([100, 2]).evaluate();
  let total = np.zeros(2, { dtype: 'int64' });
  for (let row = 0; row < 100; row++) total = total.add(rows.slice(row));
  expect(await total.toArray()).toEqual([9900, 10_000]);
});

it('broadcasts a reduction that dropped its axes as if it had been evaluated', async () => {
  // In a cube, a result that is put back along the wrong axes still fits.
  const x = np.random(4).integers([3, 3, 3], { high: 99 }).evaluate();
  for (const axis of [[0], [1], [2], [0, 1], [0, 2], [1, 2], []]) {
    const make = (step: (y: NDArray) => NDArray) => {
      const sum = () => step(x.sum({ axis }));
      const other = x.slice(...axis.map(() => 1)).T;
      return [
        sum().add(other),
        x.add(sum()),
        sum().add(step(x.max(keep(axis)))),
        sum().add(step(x.max({ axis: 1 }))),
        step(x.mul(sum())).sum({ axis }).add(sum()),
      ].map((y) => y.toArray());
    };
    expect(await Promise.all(make((y) => y))).toEqual(await Promise.all(make(np.evaluate)));
  }
});
