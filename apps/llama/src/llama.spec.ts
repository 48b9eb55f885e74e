import { openModel } from '@warpline/model-cache';
import { madeUpModel } from './testing/made-up-model';
import { dequantise, referenceLogits } from './testing/reference';
import {
  describeWithModels,
  distance,
  greedy,
  load,
  logitsOf,
  own,
  QUANTISED,
  SPLIT,
  STORIES,
  textOf,
} from './testing/rig';

async function expectReferenceLogits(llama, tokens: number[]) {
  const expected = (await referenceLogits(llama.cache.model, tokens)).flat();
  const largest = Math.max(...expected.map(Math.abs));
  expect(distance((await logitsOf(llama, tokens)).flat(), expected)).toBeLessThan(largest * 1e-4);
}

describeWithModels('the Q4_0 model', () => {
  it('gives the same text split as whole', async () => {
    const [whole, split] = [await load(QUANTISED), await load(SPLIT)];
    expect(split.cache.model.files).toHaveLength(4);
    const text = await textOf(whole.generate(greedy().prompt, 48));
    expect(text).toMatch(/^, there was a little .{80}/s);
    expect(await textOf(split.generate(greedy().prompt, 48))).toBe(text);
  });

  it("has the CPU's logits for its dequantised weights", async () => {
    const llama = await load(SPLIT);
    const types = new Set(llama.cache.model.tensors.map(({ dtype }) => dtype));
    expect(types).toEqual(new Set(['F32', 'F16', 'Q8_0', 'Q4_0']));
    await expectReferenceLogits(
      llama,
      llama.tokenizer.encode('Once upon a time, Tom saw a big dog.'),
    );
  });

  it('is dequantised by the reference to about the weights that it was made from', async () => {
    const models = [own(await openModel(STORIES)), own(await openModel(SPLIT))];
    for (const { name } of models[0].tensors) {
      const [exact, rounded] = await Promise.all(
        models.map(async (model) => (await dequantise(model, name)).flat()),
      );
      const largest = exact.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
      expect(distance(rounded, exact)).toBeLessThan(largest / 7);
    }
  });
});

describeWithModels('eight prompts at once on four streams', () => {
  const prompts = [
    'Once upon a time',
    'Tom',
    'The cat',
    'One day',
    'Lily and Ben',
    'A big',
    'She said',
    'Mom',
  ];
  const count = 8;
  /** How many tokens some of the prompts get before they are aborted. */
  const abortAfter = { 1: 1, 4: 3, 6: 5 };
  const alone: string[][] = [];

  async function piecesOf(llama, i: number, streams?, limit = Infinity) {
    const controller = new AbortController();
    const pieces: string[] = [];
    try {
      for await (const piece of llama.generate(prompts[i], count, {
        streams,
        signal: controller.signal,
      })) {
        // Left until the next turn, the abort finds the next token's work under way.
        if (pieces.push(piece) === limit) setImmediate(() => controller.abort());
        // A GPU may finish that token without a turn.
        if (pieces.length > limit) controller.abort();
      }
      return { pieces };
    } catch (error) {
      return { pieces, code: error.code };
    }
  }

  it.each([
    ['over budget', 700_000],
    ['as graphs', Infinity],
  ])(
    'give the same texts as each alone, %s and with some aborted',
    async (_, budget) => {
      const resident = await load(STORIES);
      for (const i of prompts.keys()) alone[i] ??= (await piecesOf(resident, i)).pieces;
      expect(new Set(alone.map(String)).size).toBeGreaterThan(4);

      const llama = await load(STORIES, { budget });
      const streams = Array.from({ length: 4 }, () => own(llama.group.contexts[0].createStream()));
      const results = await Promise.all(
        prompts.map((_, i) => piecesOf(llama, i, [streams[i % 4]], abortAfter[i])),
      );

      results.forEach(({ pieces, code }, i) => {
        expect(code).toBe(i in abortAfter ? 'ABORTED' : undefined);
        expect(pieces.length).toBeGreaterThanOrEqual(abortAfter[i] ?? count);
        expect(pieces).toEqual(alone[i].slice(0, pieces.length));
      });
      const { evictions, reservedBytes } = llama.cache.stats();
      expect(evictions > 0).toBe(budget < Infinity);
      expect(reservedBytes).toBeLessThanOrEqual(budget);

      // A lease that an aborted prompt had kept would leave no room for two other layers.
      const layers = ['blk.{1,2}.*', 'blk.{3,4}.*'].map((glob) => llama.cache.model.select(glob));
      for (const pair of layers) {
        await using lease = await llama.cache.acquire(pair, {
          signal: AbortSignal.timeout(20_000),
        });
      }
    },
    180_000,
  );
});

describe('a made-up model', () => {
  it("has the CPU's logits when its rows are long enough for lanes to share", async () => {
    await expectReferenceLogits(await load(madeUpModel({ width: 256, hidden: 4128 })), [1, 7, 4]);
  });

  it('has its tied embedding on both the first device and the last', async () => {
    const llama = await load(madeUpModel(), { devices: [0, 0] });
    expect(llama.stages).toHaveLength(2);
    await expectReferenceLogits(llama, [1, 7, 4, 8, 5]);
  });

  it('stops at the end token, and can be closed in the middle of a text', async () => {
    const llama = await load(madeUpModel());
    const [logits] = await logitsOf(llama, [1]);
    const metadata = { 'tokenizer.ggml.eos_token_id': logits.indexOf(Math.max(...logits)) };
    const ending = await load(madeUpModel({ metadata }));
    const endsAtOnce = async (model) => (await model.generate('', 4).next()).done;
    expect([await endsAtOnce(llama), await endsAtOnce(ending)]).toEqual([false, true]);
  });

  it.each([
    ['architecture "gemma"', { metadata: { 'general.architecture': 'gemma' } }],
    ['tokenizer "gpt2"', { metadata: { 'tokenizer.ggml.model': 'gpt2' } }],
    ['type "BF16": blk.0.attn_q.weight', { tensors: { 'blk.0.attn_q.weight': ['BF16', 32, 32] } }],
    [
      '"blk.0.attn_q.weight": expected shape',
      { tensors: { 'blk.0.attn_q.weight': ['F16', 16, 32] } },
    ],
    ['tensor "blk.0.attn_q.bias"', { tensors: { 'blk.0.attn_q.bias': ['F32', 32] } }],
    ['"llama.rope.scaling.factor"', { metadata: { 'llama.rope.scaling.factor': 4 } }],
    ['"llama.attention.head_count"', { metadata: { 'llama.attention.head_count': 32 } }],
    ['"llama.attention.head_count_kv"', { metadata: { 'llama.attention.head_count_kv': 3 } }],
    ['"llama.block_count"', { metadata: { 'llama.block_count': 0 } }],
  ])('is refused for %s', async (text, changes) => {
    await expect(load(madeUpModel(changes))).rejects.toMatchObject({
      code: 'UNSUPPORTED',
      message: expect.stringContaining(text),
    });
  });

  it('refuses a text longer than its context, and a token that it lacks', async () => {
    const llama = await load(madeUpModel());
    await expect(textOf(llama.generate('a', 15))).rejects.toMatchObject({ value: 17, limit: 16 });
    await expect(logitsOf(llama, [9])).rejects.toMatchObject({ code: 'OUT_OF_BOUNDS' });
  });
});
