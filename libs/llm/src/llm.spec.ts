import { openModel } from '@warpline/model-cache';
import { loadLlm } from '.';
import { collect, openContext, own } from './testing/engine-rig';
import { llamaFolder, llamaGguf, refusal, TOKENS } from './testing/model-files';

const small = { maxBatch: 4, chunk: 64 };
const load = async (source: any = llamaGguf(), options = {}) =>
  own(await loadLlm(source, { on: openContext(), ...small, ...options }));

/** A mask that makes a model say these tokens. */
const saying = (tokens: number[]) => (generated) => {
  const bits = new Uint32Array(Math.ceil(TOKENS.length / 32));
  bits[tokens[generated.length] >> 5] = 1 << tokens[generated.length];
  return bits;
};

describe('a generation', () => {
  it('streams whole characters, and ends with an end token that has no text', async () => {
    const llm = await load(llamaFolder());
    const mask = saying([...Buffer.from('aé'), TOKENS.indexOf('<|im_end|>')]);
    const chunks = await collect(llm.generate('hello', { mask }));
    expect(chunks.map(({ text, finish }) => finish ?? text)).toEqual(['a', '', 'é', 'stop']);
  });

  it('ends before a stop string, and has let go of its pages by its last chunk', async () => {
    const llm = await load();
    const mask = saying([...Buffer.from('one two three four')]);
    const chat = llm.chat([{ role: 'user', content: 'hello' }], { mask, stop: ['o t', 'four'] });
    let text = '';
    for await (const chunk of chat) {
      text += chunk.text;
      if (chunk.finish) expect([chunk.finish, llm.stats.running]).toEqual(['stop', 0]);
    }
    expect(text).toBe('one tw');
    expect(() => chat[Symbol.asyncIterator]()).toThrow(refusal('INVALID_STATE', 'only once'));
  });

  it('ends where the context does, and refuses a prompt that fills it', async () => {
    const llm = await load();
    const result = await llm.generate(Array(62).fill(1), { temperature: 0 }).result();
    expect(result).toEqual({ text: '\0\0', tokens: [0, 0], finish: 'length' });
    expect(() => llm.generate('a'.repeat(99))).toThrow(
      expect.objectContaining({ code: 'CONTEXT_EXCEEDED', value: 100, limit: 64 }),
    );
  });

  it("samples as the model's files say, unless told otherwise, and repeats for a seed", async () => {
    const llm = await load(llamaGguf({ 'general.sampling.temp': 0 }));
    const tokensWith = async (options) =>
      (await llm.generate('a', { maxTokens: 6, stopTokens: [], ...options }).result()).tokens;
    expect(await tokensWith({ temperature: undefined })).toEqual([0, 0, 0, 0, 0, 0]);
    const [first, again, ...unseeded] = await Promise.all(
      [7, 7, undefined, undefined].map((seed) => tokensWith({ temperature: 1, seed })),
    );
    expect(again).toEqual(first);
    expect(unseeded[0]).not.toEqual(unseeded[1]);
  });

  it('holds up no other while it awaits its mask, and can be aborted then', async () => {
    const [llm, controller] = [await load(), new AbortController()];
    const mask = (generated) =>
      generated.length < 2 ? saying([7, 8])(generated) : new Promise<never>(() => undefined);
    const stuck = llm.generate('a', { mask, signal: controller.signal })[Symbol.asyncIterator]();
    expect([(await stuck.next()).value.token, (await stuck.next()).value.token]).toEqual([7, 8]);
    expect(
      (await llm.generate('b', { maxTokens: 2, stopTokens: [] }).result()).tokens,
    ).toHaveLength(2);
    controller.abort();
    await expect(stuck.next()).rejects.toMatchObject({ code: 'ABORTED' });
  });

  it('fails when its mask allows nothing', async () => {
    const result = (await load()).generate('a', { mask: () => new Uint32Array(9) }).result();
    await expect(result).rejects.toEqual(refusal('INVALID_ARGUMENT', 'allows a token'));
  });

  it('is refused at once for bad arguments', async () => {
    const llm = await load();
    const cases: any = [
      ['max_tokens', 'a', { max_tokens: 1 }],
      ['temperature must be', 'a', { temperature: NaN }],
      ['stop must be', 'a', { stop: '' }],
      ['options must be', 'a', new AbortController().signal],
      [`from 0 to ${TOKENS.length - 1}`, [TOKENS.length], {}],
      ['at least one token', [], {}],
    ];
    for (const [part, prompt, options] of cases) {
      expect(() => llm.generate(prompt, options)).toThrow(refusal('INVALID_ARGUMENT', part));
    }
  });
});

describe('loading', () => {
  it('reports progress, and leaves an open model and a context to their owner', async () => {
    const [model, on, onProgress] = [own(await openModel(llamaGguf())), openContext(), jest.fn()];
    const llm = await loadLlm(model, { on, onProgress, ...small });
    const [{ stage, bytesDone, bytesTotal }] = onProgress.mock.lastCall;
    expect([stage, bytesDone, bytesTotal > 0]).toEqual(['load', bytesTotal, true]);
    await llm[Symbol.asyncDispose]();
    await expect(llm.generate('a').result()).rejects.toMatchObject({ code: 'DISPOSED' });
    expect([model.disposed, on.disposed]).toEqual([false, false]);
  });

  it('refuses a tokenizer before it takes any device memory', async () => {
    const on = openContext({});
    const [before, onProgress] = [on.memoryInfo().free, jest.fn()];
    const loading = loadLlm(llamaGguf({ 'tokenizer.ggml.pre': 'new' }), { on, onProgress });
    await expect(loading).rejects.toEqual(refusal('UNSUPPORTED_MODEL', "'new'"));
    expect([on.memoryInfo().free, onProgress.mock.calls]).toEqual([before, []]);
  });
});
