import fc from 'fast-check';
import { planPlacement } from './placement';
import { refusal } from './testing/files';

const layers = (sizes: number[]) =>
  sizes.flatMap((size, i) =>
    ['q', 'k'].map((part) => ({ name: `blk.${i}.${part}`, bytes: size / 2 })),
  );
const layersOf = (plan) => plan.devices.map((device) => device.layers);
const equal = (count) => layers(Array(count).fill(1024));

describe('planPlacement', () => {
  it('fills in turn, or balances in proportion to capacity', () => {
    const capacities = [8192, 4096];
    expect(layersOf(planPlacement(equal(6), capacities, { strategy: 'fill' }))).toEqual([
      [0, 1, 2, 3, 4, 5],
      [],
    ]);
    expect(layersOf(planPlacement(equal(6), capacities))).toEqual([
      [0, 1, 2, 3],
      [4, 5],
    ]);
  });

  it.each(['balance', 'fill'] as const)('overcommits only when it must (%s)', (strategy) => {
    const plan = (capacities) =>
      planPlacement(equal(6), capacities, { strategy, overcommit: true });
    expect(plan([2, 0, 1])).toMatchObject({
      devices: [
        { layers: [0, 1, 2, 3], bytes: 4096, capacity: 2 },
        { layers: [] },
        { layers: [4, 5], bytes: 2048, capacity: 1 },
      ],
      unplaced: [],
    });
    expect(plan([8192, 4096])).toEqual(planPlacement(equal(6), [8192, 4096], { strategy }));
    expect(plan([0, 0]).unplaced).toEqual(equal(6));
  });

  it('leaves no device out when the layers do not divide evenly', () => {
    const counts = layersOf(planPlacement(equal(5), Array(4).fill(80e9))).map(
      ({ length }) => length,
    );
    expect(counts.sort()).toEqual([1, 1, 1, 2]);
  });

  it.each([
    [['model.embed_tokens.weight', 'model.layers.2.w', 'model.layers.10.w', 'lm_head.weight']],
    [['token_embd.weight', 'v.blk.1.w', 'blk.0.w', 'output.weight']],
    [['shared.weight', 'encoder.block.0.w', 'decoder.block.0.w', 'embed_out.weight']],
  ])('follows the flow of data through %j', (names) => {
    const plan = planPlacement(
      names.toSorted().map((name) => ({ name, bytes: 1 })),
      Array(4).fill(256),
    );
    expect(plan.devices.map(({ tensors }) => tensors[0].name)).toEqual(names);
  });

  it('counts padding, and reports what does not fit', () => {
    const plan = planPlacement(layers([2, 2, 4096, 2]), [600, 600]);
    expect(plan.devices).toMatchObject([
      { layers: [0], bytes: 512 },
      { layers: [1], bytes: 512 },
    ]);
    expect(plan.unplaced.map(({ name }) => name)).toEqual([
      'blk.2.q',
      'blk.2.k',
      'blk.3.q',
      'blk.3.k',
    ]);
    expect(plan.unplacedBytes).toBe(4608);
  });

  it('refuses a bad capacity or strategy', () => {
    expect(() => planPlacement([], [NaN])).toThrow(refusal('INVALID_ARGUMENT', 'NaN'));
    expect(() => planPlacement([], [1], { strategy: 'x' as any })).toThrow(
      refusal('INVALID_ARGUMENT'),
    );
  });

  it('balances as well as the best of all ordered plans', () => {
    const best = (sizes, [capacity, ...others]: number[]) => {
      if (capacity === undefined) return sizes.length === 0 ? 0 : Infinity;
      const share = (cut) => sizes.slice(0, cut).reduce((a, b) => a + b, 0) / capacity;
      return Math.min(
        ...[0, ...sizes].map((_, cut) => Math.max(share(cut), best(sizes.slice(cut), others))),
      );
    };
    const units = (max, maxLength) =>
      fc.array(
        fc.integer({ min: 1, max }).map((n) => n * 512),
        { minLength: 1, maxLength },
      );
    fc.assert(
      fc.property(units(9, 7), units(30, 4), (sizes, capacities) => {
        const plan = planPlacement(layers(sizes), capacities);
        const fullest = Math.max(...plan.devices.map(({ bytes, capacity }) => bytes / capacity));
        const optimum = best(sizes, capacities);
        expect(fullest).toBeLessThanOrEqual(1);
        expect(plan.unplaced.length > 0).toBe(optimum > 1);
        if (optimum > 1) return;
        expect(fullest).toBeCloseTo(optimum, 9);
        expect(plan.devices.flatMap(({ tensors }) => tensors)).toEqual(layers(sizes));
      }),
      { seed: 3, numRuns: 400 },
    );
  });
});
