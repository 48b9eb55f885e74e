import { openCuda } from '@warpline/cuda-core';
import { openModel } from '@warpline/model-cache';
import { openEngine } from '../engine/open-engine';
import { describeModel } from '../model/describe';
import { referenceOf } from './reference';
import { seededModel } from './seeded-model';

// Globals are slow inside jest.
const { abs, exp, log, max } = Math;

export const backend = process.env.WARPLINE_TEST_BACKEND === 'cuda' ? 'cuda' : 'sim';

/** Activations and the KV cache are float16, so logits of about 1 are this close to exact. */
export const TOLERANCE = 0.02;

const owned: any[] = [];
afterEach(async () => {
  for (const resource of owned.splice(0).reverse()) await resource[Symbol.asyncDispose]();
});

/** Disposes something when the test ends. */
export const own = <T>(resource: T): T => (owned.push(resource), resource);

/** A context on the backend under test, or on a simulator with these options. */
export const openContext = (simulator?) =>
  own(
    openCuda(simulator ? { backend: 'sim', simulator } : { backend })
      .device(0)
      .primaryContext(),
  );

/** An engine on a seeded model, with the reference for it. */
export async function rig(shape = {}, options: any = {}) {
  const { contexts = [openContext()] } = options;
  const model = own(await openModel(Buffer.isBuffer(shape) ? shape : seededModel(shape)));
  const spec = await describeModel(model);
  const engine = own(
    await openEngine(model, spec, { maxBatch: 8, chunk: 256, ...options, contexts }),
  );
  return { engine, model, spec, reference: await referenceOf(contexts[0], model, spec) };
}

/** Arbitrary tokens below 50. Different seeds differ from the first token on. */
export const promptOf = (length: number, seed = 0) =>
  Array.from({ length }, (_, i) => (seed + i * i * 7 + (i >> 2)) % 50);

export async function collect<T>(results: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = [];
  for await (const result of results) all.push(result);
  return all;
}

/** The largest difference between two lists of the same length. A NaN in either gives NaN. */
export function distance(actual, expected): number {
  expect(actual).toHaveLength(expected.length);
  return actual.reduce((most, value, i) => max(most, abs(value - expected[i])), 0);
}

export const flat = (rows) => rows.flatMap((row) => [...row]);

export function logSoftmax(logits): number[] {
  const total = logits.reduce((sum, logit) => sum + exp(logit), 0);
  return Array.from<number, number>(logits, (logit) => logit - log(total));
}

/** Generates, and checks the model's view of every position on the way against the reference. */
export async function generateChecked({ engine, reference }, request) {
  const results: any[] = await collect(
    engine.generate({ temperature: 1, seed: 1, logprobs: 5, ...request }),
  );
  const tokens = results.map(({ token }) => token);
  const expected = reference([...request.prompt, ...tokens]).slice(request.prompt.length - 1);
  results.forEach((result, i) => {
    const scored = [result, ...result.alternatives];
    const exact = logSoftmax(expected[i]);
    const logprobs = scored.map(({ logprob }) => logprob);
    expect(
      distance(
        logprobs,
        scored.map(({ token }) => exact[token]),
      ),
    ).toBeLessThan(TOLERANCE);
  });
  return tokens;
}
