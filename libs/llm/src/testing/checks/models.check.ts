import { readFileSync } from 'node:fs';
import { openModel } from '@warpline/model-cache';
import { loadLlm } from '../..';
import { PAGE } from '../../engine/pages';
import { pageBytesOf } from '../../engine/stage';
import { describeModel } from '../../model/describe';
import { WEIGHT_TYPES } from '../../model/spec';
import { dequantize } from '../dequantize';
import { backend, collect, distance, logSoftmax, openContext, own } from '../engine-rig';
import { floatsIn, pathOf, record } from './recording';

// A GPU gets models of real widths, and the simulator small ones.
const isReal = backend === 'cuda';
const { models } = record(isReal ? 'real' : 'small');

/** The most that a logit may differ from transformers' in float32. The logits' deviation is about 1. */
const TOLERANCE = isReal ? 0.05 : 0.02;

it.each(WEIGHT_TYPES)('%s is read exactly as by the gguf package', async (type) => {
  const expected = floatsIn(`${type}.f32`);
  const bytes = readFileSync(pathOf(`${type}.blocks`));
  expect(distance(await dequantize(openContext(), type, bytes, expected.length), expected)).toBe(0);
});

/** `ties` are the rows at which rounding may choose another expert. */
async function promptError(llm, { prompt, rows, logits, ties }): Promise<number> {
  const actual = await llm.logits(prompt, { from: prompt.length - rows });
  const sure = (_, i) => !ties.includes(Math.floor(i / llm.vocabulary));
  return distance(actual.filter(sure), floatsIn(logits).subarray(0, actual.length).filter(sure));
}

/** Decoding gives no logits, so it is judged by the 20 best log-probabilities of each step. */
async function decodingError(llm, { prompt, rows, tokens, logits, ties }): Promise<number> {
  const options = { temperature: 0, maxTokens: tokens.length, logprobs: 20 };
  const chunks = await collect<any>(llm.generate(prompt, options));
  expect(chunks).toHaveLength(tokens.length);
  const errors: number[] = [];
  const recorded = floatsIn(logits);
  for (const [step, { token, alternatives }] of chunks.entries()) {
    const row = recorded.subarray((rows - 1 + step) * llm.vocabulary);
    const expected = logSoftmax(row.subarray(0, llm.vocabulary));
    if (!ties.includes(rows - 1 + step)) {
      errors.push(...alternatives.map((other) => Math.abs(other.logprob - expected[other.token])));
      errors.push((expected[tokens[step]] - expected[token]) / 2);
    }
    // After a near tie has gone the other way, the two have different texts.
    if (token !== tokens[step]) break;
  }
  return Math.max(...errors);
}

it.each<any>(models)("$name, has transformers' logits", async ({ name, path, requests }) => {
  const llm = own(
    await loadLlm(pathOf(path), { on: openContext(), chunk: isReal ? undefined : 48 }),
  );
  const inTurn = async (errorOf, some) => {
    const errors: number[] = [];
    for (const request of some) errors.push(await errorOf(llm, request));
    return Math.max(...errors);
  };
  const errors = {
    batch: Math.max(...(await Promise.all(requests.map((request) => decodingError(llm, request))))),
    // These reuse the pages that the batch left.
    alone: await inTurn(decodingError, requests.slice(0, isReal ? 10 : 1)),
    prompts: await inTurn(promptError, requests.slice(0, 12)),
  };
  const figures = Object.entries(errors).map(([kind, error]) => `${kind} ${error.toFixed(4)}`);
  process.stderr.write(`${name}, on ${backend}: ${figures.join(', ')}\n`);
  expect(llm.stats.reusedTokens > 0).toBe(requests[0].prompt.length > 64 || isReal);
  expect(Math.max(...Object.values(errors))).toBeLessThan(TOLERANCE);
});

const fillsPage = ({ prompt }) => prompt.length === PAGE - 1;

for (const { name, path, requests } of models.filter((one) => one.requests.some(fillsPage))) {
  it(`${name}, has them after pre-emption`, async () => {
    const model = own(await openModel(pathOf(path)));
    const spec = await describeModel(model);
    const cacheBytes = 2 * pageBytesOf(spec, spec.layers.length);
    const llm = own(await loadLlm(model, { on: openContext(), cacheBytes }));
    const twins = [0, 1].map(() => decodingError(llm, requests.find(fillsPage)));
    expect(Math.max(...(await Promise.all(twins)))).toBeLessThan(TOLERANCE);
    expect(llm.stats.preemptions).toBeGreaterThan(0);
  });
}
