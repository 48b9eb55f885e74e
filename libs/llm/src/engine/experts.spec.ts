import { MemoryBudget } from '@warpline/model-cache';
import {
  collect,
  distance,
  flat,
  generateChecked,
  openContext,
  promptOf,
  rig,
  TOLERANCE,
} from '../testing/engine-rig';
import { seededModel } from '../testing/seeded-model';

const mixtral = { experts: 6, used: 2 };

async function expectRight(made, length) {
  const prompt = promptOf(length);
  const rows = Math.min(length, 8);
  const logits = await made.engine.logits(prompt, { from: length - rows });
  expect(distance(logits, flat(made.reference(prompt).slice(-rows)))).toBeLessThan(TOLERANCE);
  await generateChecked(made, { prompt: promptOf(1, 3), maxTokens: 3 });
}

it.each([
  ['a few tokens', { ...mixtral, layers: 2 }, 3],
  [
    'more tokens than a narrow group, among many experts',
    { architecture: 'qwen3moe', experts: 37, used: 3 },
    21,
  ],
  ['groups of 32', { experts: 3, used: 2, types: ['Q8_0'] }, 70],
  ['groups of 128', { experts: 2, used: 2 }, 140],
  [
    'a gate and an up projection of different types',
    { ...mixtral, types: ['Q4_0', 'BF16', 'Q5_1'] },
    9,
  ],
  ['sizes that tensor cores do not take', { ...mixtral, width: 36, hidden: 43 }, 19],
  ['long rows, which are shared among blocks', { experts: 2, used: 1, hidden: 1088 }, 2],
])('gives the logits of a mixture with %s', async (_, shape, length) =>
  expectRight(await rig(shape), length),
);

it('runs a mixture on a simulated GPU of compute capability 7.0', async () => {
  const contexts = [openContext({ attributes: { COMPUTE_CAPABILITY_MAJOR: 7 } })];
  await expectRight(await rig(mixtral, { contexts }), 11);
});

describe('when the experts do not fit', () => {
  /** Each expert has 6,144 bytes, and the rest of the model of two layers about 22,000. */
  const fileOf = (layers = 2) => seededModel({ experts: 8, used: 2, layers });
  const withoutHost = () => new MemoryBudget(98_000, { hostBudget: 0 });
  const texts = async ({ engine }) => {
    const request = { maxTokens: 5, temperature: 1, seed: 1, logprobs: 3 };
    const one = (length) =>
      collect(engine.generate({ ...request, prompt: promptOf(length, length) }));
    return [await one(9), await Promise.all([one(1), one(2)])];
  };

  it.each([
    ['the host tier', () => ({ budget: 80_000 })],
    [
      'the host tier, on two devices',
      () => ({ layers: 4, budget: 80_000, contexts: [openContext(), openContext()] }),
    ],
    ['the file', () => ({ budget: withoutHost() })],
    ['the file, as the other layers do', () => ({ budget: 62_000 })],
  ])('gives the results of the resident model, with misses from %s', async (_, setUp) => {
    const { layers, ...options } = setUp();
    const [resident, cached] = [await rig(fileOf(layers)), await rig(fileOf(layers), options)];
    expect(await texts(cached)).toEqual(await texts(resident));
    expect(resident.engine.stats.expertMisses).toBe(0);
    const { expertHits, expertMisses, expertBytesMissed } = cached.engine.stats;
    expect(Math.min(expertHits, expertMisses)).toBeGreaterThan(0);
    expect(expertBytesMissed).toBe(expertMisses * 6144);
  });

  it.each([
    ['the host tier', () => 80_000],
    ['the file', withoutHost],
  ])('keeps the experts that are in use, with misses from %s', async (_, budget) => {
    const { engine } = await rig(fileOf(), { budget: budget() });
    const missesOf = async (prompt) => {
      const before = engine.stats.expertMisses;
      await engine.logits(prompt);
      return engine.stats.expertMisses - before;
    };
    for (const token of [1, 2, 3, 4, 5]) {
      let steps = 0;
      while ((await missesOf([token])) > 0) expect(++steps).toBeLessThan(30);
    }
    // The device has room for at most nine.
    expect(engine.stats.expertMisses).toBeGreaterThan(9);
  });
});
