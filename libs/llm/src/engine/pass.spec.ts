import { WEIGHT_TYPES } from '../model/spec';
import {
  distance,
  flat,
  generateChecked,
  openContext,
  promptOf,
  rig,
  TOLERANCE,
} from '../testing/engine-rig';

const gemma = { architecture: 'gemma3', tied: true };

async function expectRight(shape, options = {}, length = 67) {
  const made = await rig(shape, options);
  const prompt = promptOf(length);
  const logits = await made.engine.logits(prompt, { from: length - 8 });
  expect(distance(logits, flat(made.reference(prompt).slice(-8)))).toBeLessThan(TOLERANCE);
  await generateChecked(made, { prompt, maxTokens: 2 });
}

it.each([
  ['heads of 64, past a page and a chunk', { headSize: 64, layers: 2 }],
  ['heads of 128, and biases', { headSize: 128, heads: 3, biases: true }],
  ['heads of 256, with every norm and a window', { ...gemma, headSize: 256, window: 19 }],
  ['heads of 80, one to a KV head', { ...gemma, headSize: 80, keyValueHeads: 2, window: 40 }],
  ['14 heads to a KV head', { headSize: 8, heads: 14 }],
  [
    'more heads to a KV head than tensor cores take',
    { ...gemma, headSize: 8, heads: 17, window: 35 },
  ],
  ['sizes that are multiples of nothing', { width: 36, hidden: 43, headSize: 6, heads: 3 }],
])('gives the logits of a model with %s', (_, shape) => expectRight(shape, { chunk: 48 }));

it('mixes every weight type in one model', () =>
  expectRight(
    { layers: 2, width: 256, hidden: 256, heads: 4, headSize: 64, types: WEIGHT_TYPES },
    {},
    8,
  ));

it('rotates four heads at a time in a long prompt', () =>
  expectRight({ ...gemma, heads: 8, keyValueHeads: 4, headSize: 4, biases: true }));

it('shares a long context among blocks', () => expectRight({ heads: 1, headSize: 32 }, {}, 290));

it.each([
  ['7.0', { COMPUTE_CAPABILITY_MAJOR: 7 }],
  [
    '8.6, with its smaller shared memory',
    {
      COMPUTE_CAPABILITY_MAJOR: 8,
      COMPUTE_CAPABILITY_MINOR: 6,
      MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: 101376,
    },
  ],
])('runs on a simulated GPU of compute capability %s', (_, attributes) =>
  expectRight(
    { ...gemma, window: 50, hidden: 128, types: ['Q8_0'] },
    { contexts: [openContext({ attributes })] },
  ),
);

it('spreads layers over contexts', () =>
  expectRight(
    { ...gemma, window: 9, layers: 4 },
    { contexts: [openContext(), openContext()] },
    12,
  ));

it('streams the layers that a budget leaves out', () =>
  expectRight({ layers: 5 }, { budget: 48_000 }, 12));
