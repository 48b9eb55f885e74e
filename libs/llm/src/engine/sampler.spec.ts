import { i32, roundUp } from '@warpline/cuda-core';
import { backend, distance, logSoftmax, openContext, own } from '../testing/engine-rig';
import { Batch } from './batch';
import { kernelsOf } from './kernels';
import { Sampler } from './sampler';

/** Samples from given logits: a function from one job for each row to their results. */
function samplerOf(logits: number[]) {
  const context = openContext();
  const { stream } = context;
  const limits = { chunk: 200, maxBatch: 200, contextLength: 64, vocabulary: logits.length };
  const sampler = new Sampler(context, limits, own);
  const queue: any = { kernels: kernelsOf(context, own), order: { stream } };
  const words = new Int32Array(Batch.capacity(limits));
  const workspace: any = {
    description: own(context.alloc(i32, words.length)),
    latest: own(context.alloc(i32, 200)),
  };
  const stride = roundUp(logits.length, 4);
  const rows = new Float32Array(200 * stride);
  for (let row = 0; row < 200; row++) rows.set(logits, row * stride);

  return async (requests: any[], admitted = true): Promise<any[]> => {
    const step = requests.map(({ tokens = [0], allowed, ...request }, slot) => ({
      ...{ slot, admitted, start: 0, count: 1, outputs: 1, pages: [{ memory: [{ address: 0n }] }] },
      request: { tokens, allowed, request: { prompt: [0], temperature: 0, seed: 0, ...request } },
    }));
    const batch = new Batch(step as any, 1, 0);
    batch.write(words, 0, limits);
    await Promise.all([
      workspace.description.upload(words),
      sampler.logits.upload(rows),
      sampler.admit(batch, stream),
    ]);
    sampler.queue(queue, batch, workspace);
    return sampler.collect(batch, stream);
  };
}

const tokensOf = (results) => results.map(({ token }) => token);
const seeded = (request, count = 200) =>
  Array.from({ length: count }, (_, seed) => ({ temperature: 1, seed, ...request }));
const ODDS = [0.05, 0.4, 0.01, 0.25, 0.14, 0.15, 1e-20];

it('takes the likeliest token, and the first of equals', async () => {
  const sample = samplerOf([-3, -Infinity, -1, -2, -1]);
  expect(tokensOf(await sample([{}, { temperature: 1e-30 }]))).toEqual([2, 2]);
});

it.each([
  [{}, ODDS],
  [{ temperature: 0.5 }, ODDS.map((odds) => odds ** 2)],
  [{ topK: 3 }, [0, 0.4, 0, 0.25, 0, 0.15, 0]],
  [{ topP: 0.81 }, [0, 0.4, 0, 0.25, 0.14, 0.15, 0]],
  [{ topK: 3, topP: 0.81 }, [0, 0.4, 0, 0.25, 0, 0, 0]],
  [{ topP: 0 }, [0, 1, 0, 0, 0, 0, 0]],
  [{ minP: 0.36 }, [0, 0.4, 0, 0.25, 0, 0.15, 0]],
  [{ allowed: Uint32Array.of(0b10101) }, [0.05, 0, 0.01, 0, 0.14, 0, 0]],
])('draws with %j in the right proportions', async (request, odds) => {
  const tokens = tokensOf(await samplerOf(ODDS.map(Math.log))(seeded(request)));
  const total = odds.reduce((a, b) => a + b);
  odds.forEach((one, token) => {
    const [share, drawn] = [one / total, tokens.filter((other) => other === token).length];
    expect(Math.abs(drawn - 200 * share)).toBeLessThanOrEqual(
      3.5 * Math.sqrt(200 * share * (1 - share)),
    );
  });
});

it('draws by the seed alone, wherever the row is', async () => {
  const sample = samplerOf(Array(50).fill(0));
  const requests = [7, 8, 2 ** 32 + 7, 7].map((seed) => ({ temperature: 1, seed }));
  const tokens = tokensOf(await sample(requests));
  expect([new Set(tokens).size, tokens[3]]).toEqual([3, tokens[0]]);
});

it('cuts a large vocabulary exactly, between logits that are close', async () => {
  const length = backend === 'cuda' ? 151_937 : 1031;
  const logits = Array.from({ length }, (_, i) => -((i * 7919) % length) / 2 ** 20);
  const best = [0, 1, 2].map((rank) => logits.findIndex((logit) => logit === -rank / 2 ** 20));
  const tokens = tokensOf(await samplerOf(logits)(seeded({ topK: 3 }, 16)));
  expect(new Set(tokens)).toEqual(new Set(best));
});

it('penalises tokens that came before', async () => {
  const sample = samplerOf([4, 3, 1.5, -1]);
  const tokens = [0, 1, 1];
  const cases = [
    [{ repetitionPenalty: 2 }, 0],
    [{ repetitionPenalty: 3 }, 2],
    [{ presencePenalty: 9 }, 0],
    [{ presencePenalty: -0.9 }, 0],
    [{ frequencyPenalty: -0.9 }, 1],
  ] as const;
  expect(tokensOf(await sample(cases.map(([request]) => ({ ...request, tokens }))))).toEqual(
    cases.map(([, token]) => token),
  );
});

it('counts the tokens that it draws', async () => {
  const sample = samplerOf([4, 3, 1.5]);
  const tokens: number[] = [];
  for (let i = 0; i < 4; i++)
    tokens.push(...tokensOf(await sample([{ frequencyPenalty: 2 }], i === 0)));
  expect(tokens).toEqual([0, 1, 0, 2]);
});

it("reports the model's own log-probabilities", async () => {
  const logits = [1, 3, -Infinity, 3, 2];
  const [result] = await samplerOf(logits)([
    { temperature: 2, logprobs: 20, allowed: Uint32Array.of(1) },
  ]);
  const scored = [result, ...result.alternatives];
  expect(tokensOf(scored)).toEqual([0, 1, 3, 4, 0]);
  const exact = tokensOf(scored).map((token) => logSoftmax(logits)[token]);
  expect(
    distance(
      scored.map(({ logprob }) => logprob),
      exact,
    ),
  ).toBeLessThan(1e-5);
});
